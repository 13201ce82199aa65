// Query images from the file picker, the clipboard, or drag and drop.

import { uploadFile } from "./api.js";
import { $ } from "./dom.js";
import { formatFileSize, formatPath } from "./format.js";
import { navigateTo, query } from "./query.js";
import { onStatusChange, status } from "./status.js";
import { showToast } from "./toast.js";

async function searchByFiles(files) {
  const uploadIds = [];
  $("search").ariaBusy = true;
  for (const file of files) {
    try {
      if (file.size > status.max_upload_bytes)
        throw new Error(`The limit is ${formatFileSize(status.max_upload_bytes)}.`);
      uploadIds.push((await uploadFile(file)).id);
    } catch (error) {
      showToast(`${formatPath(file.name)}: ${error.message}`, { isError: true });
    }
  }
  $("search").ariaBusy = false;
  if (uploadIds.length) navigateTo({ view: "search", uploads: [...query.uploads, ...uploadIds] });
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");

$("add-image").onclick = () => $("file-input").click();
$("file-input").onchange = ({ target }) => searchByFiles([...target.files]).then(() => (target.value = ""));
$("drop-target").ondragleave = () => ($("drop-target").hidden = true);
addEventListener("paste", ({ clipboardData: { files } }) => files.length && searchByFiles([...files]));
addEventListener("dragenter", (event) => ($("drop-target").hidden = !hasFiles(event)));
addEventListener("dragover", (event) => event.preventDefault()); // otherwise the browser navigates to the file
addEventListener("drop", (event) => {
  event.preventDefault();
  $("drop-target").hidden = true;
  if (hasFiles(event)) searchByFiles([...event.dataTransfer.files]);
  else showToast("That was a link, not a file. Copy the image itself and paste it here.");
});
onStatusChange(() => ($("add-image").hidden = !status.has_pictures));
