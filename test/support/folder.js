// Gives a run one temporary folder, which holds every scratch folder and is removed when the run ends.
//
// No test removes its own. On a slow disk that can outlast a hook's time limit. And a gateway that watches a file in a
// removed folder goes on to watch the folder above, which it would list again whenever another test adds to it.
import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

function makeIn(parent) {
  const folder = realpathSync(mkdtempSync(join(parent, "patchbay-")));
  // One test runs the daemon as another user.
  chmodSync(folder, 0o711);
  return folder;
}

export default function setup() {
  const folder = makeIn(tmpdir());
  // A sandbox has a /dev of its own, so what a sandboxed server needs cannot lie in /dev/shm.
  const visible = folder.startsWith("/dev/") ? makeIn("/tmp") : folder;
  Object.assign(process.env, { TMPDIR: folder, TEMP: folder, VISIBLE_TMPDIR: visible });
  return () => {
    for (const each of [folder, visible]) rmSync(each, { recursive: true, force: true, maxRetries: 3 });
  };
}
