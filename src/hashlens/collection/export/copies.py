"""Copying image files without overwriting any."""

import filecmp
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path


def copy_files(sources: Iterable[Path], directory: Path) -> int:
    """Copy files into `directory`, and return how many were not there yet."""
    directory.mkdir(parents=True, exist_ok=True)
    return sum(_copy_file(source, directory) for source in sources)


def number_file_name(name: str, number: int) -> str:
    """Return the name of the `number`th distinct file called `name`.

    >>> number_file_name("a.jpg", 1), number_file_name("a.jpg", 2)
    ('a.jpg', 'a (2).jpg')
    """
    return name if number == 1 else f"{Path(name).stem} ({number}){Path(name).suffix}"


def _copy_file(source: Path, directory: Path) -> bool:
    for number in count(1):
        target = directory / number_file_name(source.name, number)
        try:
            target.touch(exist_ok=False)
            break
        except FileExistsError:
            if target.is_file() and filecmp.cmp(source, target, shallow=False):
                return False
    try:
        shutil.copy2(source, target)
    except BaseException:
        target.unlink()
        raise
    return True
