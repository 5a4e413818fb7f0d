import { Json } from "../../../protocol/json/json.js";
import { decodeSegment, folderOf, normalUri } from "../../../protocol/skills.js";
import { Fault } from "../../../util/fault.js";
import type { Target } from "../../calls/target.js";

/**
 * Lists a folder from the entries of a server that does not read directories. The gateway declares `directoryRead` if
 * any server does, and must then answer for all. Throws if no entry has a file in that folder.
 */
export function directoryFromEntries({ mount, name, exposed }: Target): Json {
  const folder = normalUri(name);
  const children = new Map<string, boolean>();
  for (const { name: written, text } of mount.upstream.lists.list("skills")?.items ?? []) {
    const uri = normalUri(written);
    if (!`${folder}/`.startsWith(`${folderOf(uri)}/`) && !uri.startsWith(`${folder}/`)) continue;
    for (const file of new Json(text).get("resources")?.items ?? []) {
      const path = normalUri(file.get("uri")?.string ?? "");
      const [child, ...deeper] = path.slice(folder.length + 1).split("/");
      if (child && path.startsWith(`${folder}/`)) children.set(child, deeper.length > 0);
    }
  }
  if (!children.size)
    throw new Fault(
      "invalid_params",
      `${mount.entry.name} does not read directories, and its skills list no file in ${JSON.stringify(exposed.slice(0, 500))}`,
    );
  const resources = [...children].map(([child, isFolder]) => ({
    uri: `${exposed}/${child}`,
    name: decodeSegment(child),
    mimeType: isFolder ? "inode/directory" : undefined,
  }));
  return Json.of({ resources });
}
