import { anyObject, checker, listOf, mapOf, name, open, text } from "../util/schema.js";
import { editString } from "./content.js";
import type { Json } from "./json/json.js";

export const SKILLS = "io.modelcontextprotocol/skills";

const MANIFEST = "/SKILL.md";
const LONGEST_URI = 2048;
/** Each read looks for a skill in every folder above its file, down to the depth of the deepest skill. */
const MAX_DEPTH = 32;

/** A server's settings for the extension, if it declares it. */
export function skillSettings(capabilities: Json | undefined): Json | undefined {
  const settings = capabilities?.get("extensions")?.get(SKILLS);
  return settings?.isObject ? settings : undefined;
}

/** The form in which hosts compare URIs. Text that is no URI stays as it is. */
export const normalUri = (uri: string): string => (URL.canParse(uri) ? new URL(uri).href : uri);

/** The folder of the skill whose `SKILL.md` has this URI. */
export const folderOf = (uri: string): string => uri.slice(0, -MANIFEST.length);

export function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    // A stray "%" stands for itself.
    return segment;
  }
}

/** What a URL parser would drop, or take for the end of a path or for a slash. */
const NOT_IN_PATH = /[?#\\\t\n\r]|[\0- ]$/;
const NO_FILE_NAME = /^\.{0,2}$|[/\0]/;

const file = open(
  { uri: text, digest: { ...text, pattern: "^sha256:[0-9a-f]{64}$" }, size: { type: "integer", minimum: 0 } },
  "uri",
  "digest",
  "size",
);
const checkFiles = checker(open({ resources: listOf(file) }, "resources"));
const frontmatter = open(
  {
    name: { ...text, maxLength: 64, pattern: "^[0-9a-z]+(?:-[0-9a-z]+)*$" },
    description: { ...name, maxLength: 1024 },
    compatibility: { ...name, maxLength: 500 },
    metadata: mapOf(text),
  },
  "name",
  "description",
);
const checkFields = checker(
  open(
    { uri: { ...name, maxLength: LONGEST_URI }, frontmatter, resources: {}, _meta: anyObject },
    "uri",
    "frontmatter",
  ),
);

/** Throws unless hosts accept this entry. The SDK refuses a whole list for one that fails. */
export function checkSkill(entry: unknown): void {
  const { uri, frontmatter: fields, resources } = checkFields(entry);
  const folder = folderOf(uri);
  const segments = /^[a-z][\da-z+.-]*:\/\/(.*)$/is.exec(folder)?.[1]?.split("/").map(decodeSegment) ?? [];
  if (!uri.endsWith(MANIFEST) || !URL.canParse(uri) || NOT_IN_PATH.test(uri) || segments.at(-1) !== fields.name)
    throw new Error(`"uri" must have the form SCHEME://…/${fields.name}${MANIFEST}`);
  if (segments.length > MAX_DEPTH) throw new Error(`"uri" is more than ${MAX_DEPTH} folders deep`);
  if (segments.includes(".") || segments.includes("..")) throw new Error('"uri" has a segment that is no name');
  if (Object.hasOwn(fields, "__proto__")) throw new Error('"frontmatter" has the field "__proto__"');
  if (resources === "dynamic") return;
  const paths = new Set<string>();
  for (const [index, each] of checkFiles(entry).resources.entries()) {
    const names = each.uri
      .slice(folder.length + 1)
      .split("/")
      .map(decodeSegment);
    if (
      !each.uri.startsWith(`${folder}/`) ||
      NOT_IN_PATH.test(each.uri) ||
      names.some((part) => NO_FILE_NAME.test(part))
    )
      throw new Error(`"resources.${index}" is no file in the skill's folder`);
    if (paths.size === paths.add(names.join("/")).size) throw new Error(`"resources.${index}" is listed twice`);
    if (names.join() === "SKILL.md" && each.uri !== uri) throw new Error(`"resources.${index}" must repeat "uri"`);
  }
  if (!paths.has("SKILL.md")) throw new Error('"resources" lacks SKILL.md');
}

/** A checked entry, moved with all of its files so that its `SKILL.md` is at `uri`. Nothing else of it changes. */
export function moveSkill(entry: Json, uri: string): Json {
  const from = folderOf(entry.get("uri")?.string ?? "");
  const to = folderOf(uri);
  const move = (owner: Json) => editString(owner, "uri", (old) => to + old.slice(from.length));
  return from === to ? entry : move(entry).edit("resources", (files) => files.map(move));
}
