"""Generated files, and running the pipeline on them as a store does."""

from hashlens.pipeline import FileTask, process_files
from tests.images.scenes import draw_scene


def write_images(directory, count):
    directory.mkdir(exist_ok=True)
    paths = [directory / f"{seed:03}.jpg" for seed in range(count)]
    for seed, path in enumerate(paths):
        draw_scene(seed).save(path)
    return paths


def run_pipeline(paths, encoder, known_digests=(), **options):
    seen_digests = set(known_digests)

    def needs_embedding(digest):
        is_new = digest not in seen_digests
        seen_digests.add(digest)
        return is_new

    tasks = (FileTask(str(path), context=index) for index, path in enumerate(paths))
    results = list(process_files(tasks, encoder, needs_embedding, **options))
    assert [task.context for task in results] == list(range(len(paths)))
    return results
