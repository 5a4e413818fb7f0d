import { normalUri } from "../../../protocol/skills.js";
import { aliasTag } from "../../view/names.js";

const MOVED = /^([a-z][\da-z+.-]*:\/\/)([\da-z-]*\.[\da-f]{8})\.patchbay\/(.*)$/is;
const GATEWAY_HOST = /^[^/]*\/\/[^/]*\.patchbay(?:\/|$)/i;

/** What names a mount in a moved URI: its server for a reader, and a hash that no other mount has. */
export function labelOf(mountId: string): string {
  const server = mountId.slice(mountId.indexOf(":") + 1).toLowerCase();
  return `${server.replace(/[^\da-z]+/g, "-").slice(0, 40)}.${aliasTag(mountId)}`;
}

/**
 * A URI under a prefix that names its mount. The scheme and the whole path stay, so relative references resolve as before,
 * and a skill's name is still its last folder.
 */
export const movedUri = (mountId: string, uri: string): string =>
  uri.replace("://", `://${labelOf(mountId)}.patchbay/`);

export function readMoved(exposed: string): { label: string; uri: string } | undefined {
  const [, scheme, label, path] = MOVED.exec(exposed) ?? [];
  return label ? { label: label.toLowerCase(), uri: `${scheme}${path}` } : undefined;
}

/** Whether a URI looks like one that a gateway made. No server keeps such a one for a skill. */
export const isReserved = (uri: string): boolean => GATEWAY_HOST.test(normalUri(uri));

export const hasSkillScheme = (uri: string): boolean => /^skill:\/\//i.test(uri);
