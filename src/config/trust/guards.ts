import { isDeepStrictEqual } from "node:util";
import { open, type Valid } from "../../util/schema.js";
import { confirmList, ENTRY_SCHEMA, type Fields } from "../file/fields.js";
import { sandboxRules } from "../file/sandbox.js";

const {
  includeTools,
  excludeTools,
  confirm,
  overrides,
  disabled,
  pin,
  scope,
  stateless,
  prefix,
  sandboxEnabled,
  sandbox,
} = ENTRY_SCHEMA.properties;

/** The fields that limit an entry without changing what runs. Tightening them needs no approval, and loosening does. */
export const GUARDS = open({
  includeTools,
  excludeTools,
  confirm,
  overrides,
  disabled,
  pin,
  scope,
  stateless,
  prefix,
  sandboxEnabled,
  sandbox,
});

export type Guards = Valid<typeof GUARDS>;

/** What an entry is judged by. `fingerprint` is the digest of what it runs. */
export interface Approvable {
  name: string;
  fingerprint: string;
  guards: Guards;
}

export const guardsOf = (fields: Fields = {}): Guards =>
  Object.fromEntries(
    Object.entries(fields).filter(([name, value]) => name in GUARDS.properties && value !== undefined),
  );

const sharers = (guards: Guards) => ["session", "workspace", "shared"].indexOf(guards.scope ?? "session");

function hasAll(list: string[] | undefined, globs: string[] = []): boolean {
  const all = new Set(list);
  return globs.every((glob) => all.has(glob));
}

/** A tool may be written as its exposed name, which another prefix would no longer match. */
const namesTools = ({ excludeTools: excluded, confirm: confirmed, overrides: corrected }: Guards) =>
  Boolean(excluded?.length) || Array.isArray(confirmed) || corrected !== undefined;

function isAsConfined(now: Guards, approved: Guards): boolean {
  const [own, before] = [sandboxRules(now), sandboxRules(approved)];
  if (!own || !before) return !before;
  return (
    (["allowWrite", "allowedDomains"] as const).every((key) => hasAll(before[key], own[key])) &&
    (["denyRead", "denyWrite", "deniedDomains"] as const).every((key) => hasAll(own[key], before[key]))
  );
}

/** The guards by which `now` allows something that `approved` did not. */
export function loosenedGuards(now: Guards, approved: Guards): string[] {
  const isKept = {
    disabled: !approved.disabled || now.disabled === true,
    pin: !approved.pin || now.pin === true,
    stateless: !now.stateless || approved.stateless === true,
    sandbox: isAsConfined(now, approved),
    scope: sharers(now) <= sharers(approved),
    excludeTools: hasAll(now.excludeTools, approved.excludeTools),
    confirm: confirmList(now.confirm).includes("*") || hasAll(confirmList(now.confirm), confirmList(approved.confirm)),
    // An override can lift a hint that a guard goes by, and a model reads its description.
    overrides: isDeepStrictEqual(now.overrides ?? {}, approved.overrides ?? {}),
    prefix: !namesTools(approved) || now.prefix === approved.prefix,
    includeTools:
      !approved.includeTools || (now.includeTools !== undefined && hasAll(approved.includeTools, now.includeTools)),
  };
  return Object.entries(isKept).flatMap(([guard, kept]) => (kept ? [] : [guard]));
}

/** Whether `now` allows nothing that `approved` did not. */
export const isAsStrict = (now: Guards, approved: Guards): boolean => !loosenedGuards(now, approved).length;
