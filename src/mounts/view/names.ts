import { createHash } from "node:crypto";
import type { Group, Resolved } from "../../config/entry.js";
import { digest } from "../../util/hash.js";

/** What a mount name adds to its entry's name. */
export function suffixOf(group: Group, sessionId: string | undefined): string {
  if (group === "global" || sessionId === undefined) return "";
  return `_${createHash("sha1").update(sessionId).digest("hex").slice(0, 12)}${group === "manual" ? "u" : ""}`;
}

export const prefixOf = (entry: Resolved): string | undefined => ("skip" in entry ? entry.prefix : entry.fields.prefix);

/** What agents know a server by: its prefix, or else its name. */
export const namespaceOf = (entry: Resolved): string => prefixOf(entry) || entry.name;

/** How one mount's tools and prompts are named. */
export interface Naming {
  template: string;
  server: string;
  suffix: string;
  prefix: string | undefined;
}

/** No exposed name is longer. */
export const LONGEST_NAME = 64;

export const showsMounts = (template: string): boolean => template.includes("{mount}");

/** A prefix is kept whole if this much of the tool's name fits beside it. */
const SHORTEST_TOOL = 4;
const SHORTEST_SERVER = 12;
/** Of the hash that marks a name as shortened, with its separator. */
const TAG_LENGTH = 7;

const limitOf = (template: string) => (showsMounts(template) ? LONGEST_NAME : 48);

function clean(text: string): string {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "");
  const cleaned = plain.replace(/[^\w-]+/g, "_");
  // Cleaning leaves nothing of a name in a non-Latin script, so a hash tells such names apart.
  return /[^\P{L}a-zA-Z]/u.test(plain)
    ? `${cleaned.replace(/^_+|(?<!_)_+$/g, "")}_${digest(text, 6)}`.replace(/^_/, "")
    : cleaned;
}

/** The name as the template gives it, before any cleaning. */
export function plainName({ template, server, suffix, prefix }: Naming, own: string): string {
  return prefix === "" ? own : fillTemplate(template, prefix ?? server, suffix, own);
}

const fillTemplate = (template: string, server: string, suffix: string, tool: string) =>
  template.replace(/\{(server|mount|tool)\}/g, (_, part) =>
    part === "tool" ? tool : part === "mount" ? server + suffix : server,
  );

/** The name that agents see. From `attempt` 1 on it has a hash that tells it from a name already taken. */
export function exposedName(naming: Naming, own: string, attempt = 0): string {
  const { template, server, suffix, prefix } = naming;
  const limit = limitOf(template);
  const label = clean(prefix ?? server);
  const tool = clean(own);
  const whole = plainName({ ...naming, prefix: label }, tool);
  if (whole.length <= limit && !attempt) return whole;
  const tag = `_${digest([server, suffix, own, attempt], TAG_LENGTH - 1)}`;
  const excess = Math.max(whole.length + tag.length - limit, 0);
  // Globs and permission rules go by the server's prefix. Where that cannot stay whole, the tool's name says more.
  const keptOfTool = tool.length - excess;
  if (keptOfTool >= SHORTEST_TOOL) return plainName({ ...naming, prefix: label }, tool.slice(0, keptOfTool)) + tag;
  const cut = label.slice(0, Math.max(label.length - excess, SHORTEST_SERVER));
  return plainName({ ...naming, prefix: cut }, tool).slice(0, limit - tag.length) + tag;
}

/** For all the names of one mount: gives the exposed name if that is the plain one, which needs no cleaning or cutting. */
export function plainNamer(naming: Naming): (own: string) => string | undefined {
  const around = aroundTool(naming);
  const limit = around.join("\0") === plainName(naming, "\0") ? limitOf(naming.template) : -1;
  return (own) => {
    const name = around.join(own);
    return name.length <= limit && /^[\w-]*$/.test(own) ? name : undefined;
  };
}

/** What the exposed names of all of a server's tools start with. That is nothing if the server has no prefix. */
export function commonStart(naming: Naming): string {
  const [head = "", tail = ""] = aroundTool(naming);
  const mayBeCut = head.length + tail.length + SHORTEST_TOOL + TAG_LENGTH > limitOf(naming.template);
  return mayBeCut ? head.slice(0, SHORTEST_SERVER) : head;
}

/** What stands before and after a tool's own name in its exposed one. */
const aroundTool = (naming: Naming) =>
  plainName({ ...naming, prefix: clean(naming.prefix ?? naming.server) }, "\0").split("\0");

/** Those candidates whose prefix a name has, or else those with no prefix. */
export function likelyOwners<T>(candidates: T[], namingOf: (candidate: T) => Naming, exposed: string): T[] {
  const prefixed = candidates.filter((candidate) => {
    const naming = namingOf(candidate);
    const [head = "", tail = ""] = aroundTool(naming);
    return naming.prefix !== "" && exposed.startsWith(head) && exposed.endsWith(tail);
  });
  return prefixed.length ? prefixed : candidates.filter((candidate) => namingOf(candidate).prefix === "");
}

const ALIAS = /^(?:patchbay|ui):\/\/([\da-f]{8})\.patchbay\/(.*)$/s;

export const aliasTag = (mountId: string): string => digest(mountId, 8);

/** A URI or a template that names its mount, for when another server owns the plain one. Apps need their scheme kept. */
export const aliasOf = (mountId: string, uri: string): string =>
  `${uri.startsWith("ui:") ? "ui" : "patchbay"}://${aliasTag(mountId)}.patchbay/${uri}`;

export function readAlias(uri: string): { tag: string; uri: string } | undefined {
  const [, tag, own] = ALIAS.exec(uri) ?? [];
  return tag && own ? { tag, uri: own } : undefined;
}

const EXPRESSION = /\{[^{}]*\}/g;

/** Templates that differ only in their variables' names claim the same URIs. */
export const outlineOf = (template: string): string => template.replace(EXPRESSION, "{}");

/** What stands before, between and after a template's variables. */
export const fixedPartsOf = (template: string): string[] => template.split(EXPRESSION);

/** How many characters of a URI a template's fixed parts account for; -1 if it cannot have made the URI. */
export const fitOf = (template: string, uri: string): number => fitOfFixed(fixedPartsOf(template), uri);

export function fitOfFixed(fixed: string[], uri: string): number {
  const [first, last] = [fixed[0]!, fixed.at(-1)!];
  if (fixed.length === 1) return uri === first ? first.length : -1;
  if (!uri.startsWith(first) || !uri.endsWith(last)) return -1;
  let at = first.length;
  let fit = first.length + last.length;
  for (const part of fixed.slice(1, -1)) {
    const found = uri.indexOf(part, at);
    if (found < 0) return -1;
    at = found + part.length;
    fit += part.length;
  }
  return at <= uri.length - last.length ? fit : -1;
}
