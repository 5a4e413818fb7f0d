import { resolve } from "node:path";
import { digest } from "../../util/hash.js";
import { mapOf, open, text, type Valid } from "../../util/schema.js";
import { type Fields, isRecord } from "../file/fields.js";
import type { Declared } from "../file/parse.js";
import type { Variables } from "../file/reader.js";
import { sandboxTexts } from "../file/sandbox.js";
import { sorted } from "../resolve/key.js";
import type { ResolveContext } from "../resolve/resolve.js";
import { Expander, isBuiltIn, REFERENCE, secretsOf, variablesIn } from "../resolve/variables.js";
import { MASK } from "../secrets/mask.js";
import { GUARDS, guardsOf } from "./guards.js";
import { CREDENTIAL, launchSettings, shownLaunch, shownValue } from "./shown.js";

/** One version of an entry. `shown` is what a user judges it by: by a label for each, its values without credentials. */
export const VERSION = open(
  { name: text, fingerprint: text, guards: GUARDS, shown: mapOf(text) },
  "name",
  "fingerprint",
  "guards",
  "shown",
);

export type Version = Valid<typeof VERSION>;

/** Returns a setting's strings, except for those under a name that `skipped` matches. */
export function stringsOf(value: unknown, skipped?: RegExp): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => stringsOf(item, skipped));
  if (!isRecord(value)) return typeof value === "string" ? [value] : [];
  return sorted(value).flatMap(([name, member]) => (skipped?.test(name) ? [] : stringsOf(member, skipped)));
}

const textsOf = (fields: Fields, skipped?: RegExp) =>
  launchSettings(fields).flatMap(([, value]) => stringsOf(value, skipped));

const variablesOf = (fields: Fields, skipped?: RegExp) =>
  [...textsOf(fields, skipped), ...sandboxTexts(fields)].flatMap(variablesIn);

/** Stored fingerprints date from before `$${NAME}` was an escape, and count that name. They hold only if these do too. */
const fingerprintedVariables = (fields: Fields) =>
  textsOf(fields, CREDENTIAL).flatMap((each) => variablesIn(each.replace(/(?<!\$)\$+\{/g, "${")));

/** The variables whose values in the workspace's `.env` are part of an entry's approval. */
export const approvedVariables = (fields: Fields): string[] => variablesOf(fields, CREDENTIAL);

export const envFilePath = (written: string, { layers, folder, workspace }: ResolveContext): string =>
  resolve(folder, new Expander(layers, folder, workspace).expand(written));

function readVariables(path: string, context: ResolveContext): Variables | undefined {
  try {
    return context.reader.open(envFilePath(path, context)).asVariables();
  } catch {
    // Resolving the entry meets the same error, and reports it.
    return undefined;
  }
}

/** The values of these variables in the workspace's `.env`, which is not opened for none. */
function valuesOf(names: string[], context: ResolveContext): (string | undefined)[] {
  const values = names.length ? readVariables(".env", context) : undefined;
  return names.map((name) => values?.get(name));
}

/** The user's secrets from commands that an entry may get, since the workspace's `.env` has no value in their place. */
function secretsUsedBy(fields: Fields, context: ResolveContext): string[] {
  const secrets = secretsOf(context.layers);
  const names = secrets ? [...new Set(variablesOf(fields))].filter((name) => secrets.has(name)) : [];
  const values = valuesOf(names, context);
  return names.filter((_, index) => values[index] === undefined);
}

const envFileOf = ({ envFile }: Fields, context: ResolveContext) =>
  sorted(Object.fromEntries((envFile && readVariables(envFile, context)) || []));

/**
 * Digests the launch settings as written, and the values that the workspace's env files give them. Otherwise an edit to
 * those files could change what an approved entry runs. Only credentials may change freely, and not to one of the user's
 * secrets.
 */
export function fingerprintOf({ fields, written }: Declared, context: ResolveContext): string {
  if (!fields) return digest(written);
  const settings = launchSettings(fields).map(([name, value]) => [name, isRecord(value) ? sorted(value) : value]);
  const fed = valuesOf(fingerprintedVariables(fields), context);
  const loaded = envFileOf(fields, context).map(([name, value]) => (CREDENTIAL.test(name) ? name : [name, value]));
  // A sandbox's rules are guards, but a value that `.env` gives one could loosen it unseen.
  const names = [...new Set(sandboxTexts(fields).flatMap(variablesIn))].toSorted();
  const inRules = valuesOf(names, context).flatMap((value, index) =>
    value === undefined ? [] : [[names[index], value]],
  );
  return digest([settings, fed, loaded, ...inRules, ...secretsUsedBy(fields, context)]);
}

/** The variables that stand in some place of an entry other than a credential's. Each is tried there as a plain word. */
function openlyUsed(fields: Fields): Set<string> {
  const probes = new Map<string, string[]>();
  const toProbe = (reference: string) => {
    const probe = `Zq${String(probes.size).replace(/\d/g, (digit) => "abcdefghij"[Number(digit)]!)}z`;
    probes.set(probe, variablesIn(reference));
    return probe;
  };
  const probed = JSON.stringify(fields, (_, value: unknown) =>
    typeof value === "string" ? value.replace(REFERENCE, toProbe) : value,
  );
  const shown = JSON.stringify(shownLaunch(JSON.parse(probed)));
  const inLaunch = [...shown.matchAll(/Zq[a-j]+z/g)].flatMap(([probe]) => probes.get(probe) ?? []);
  return new Set([...inLaunch, ...sandboxTexts(fields).flatMap(variablesIn)]);
}

function shownOf(fields: Fields, context: ResolveContext): Version["shown"] {
  const settings = Object.entries({ ...shownLaunch(fields), ...guardsOf(fields) }).flatMap(([field, value]) =>
    isRecord(value)
      ? Object.entries(value).map(([name, member]) => [`${field}.${name}`, JSON.stringify(member)])
      : [[field, JSON.stringify(value)]],
  );
  const [openly, covered] = [openlyUsed(fields), new Set(approvedVariables(fields))];
  const names = [...new Set(variablesOf(fields))].filter((name) => !isBuiltIn(name));
  const secrets = new Set(secretsUsedBy(fields, context));
  const variables = valuesOf(names, context).flatMap((value, index) => {
    const name = names[index]!;
    const fallback = secrets.has(name) ? "your secret in settings.json" : "the global .env";
    if (value === undefined) return [[`\${${name}}`, `from the agent's environment or ${fallback}`]];
    const shown = shownValue(openly.has(name) ? name : "key", value);
    // A masked value that needs approval gets a short checksum, so that the prompt can say which one changed.
    const checksum = shown !== value && covered.has(name) ? ` (checksum ${digest(value, 3)})` : "";
    return [[`\${${name}}`, `${JSON.stringify(shown)} in .env${checksum}`]];
  });
  const loaded = envFileOf(fields, context).map(([name, value]) => [
    `envFile.${name}`,
    JSON.stringify(shownValue(name, value)),
  ]);
  return Object.fromEntries([...settings, ...variables, ...loaded]);
}

/** An entry as it is written now. `context` must have no session's environment, since an approval covers files alone. */
export const versionOf = (declared: Declared, context: ResolveContext): Version => ({
  name: declared.name,
  fingerprint: fingerprintOf(declared, context),
  guards: guardsOf(declared.fields),
  shown: declared.fields ? shownOf(declared.fields, context) : {},
});

export interface Change {
  field: string;
  before?: string | undefined;
  after?: string | undefined;
}

export function changesBetween(before: Version, after: Version): Change[] {
  const changes = Object.keys({ ...after.shown, ...before.shown })
    .map((field) => ({ field, before: before.shown[field], after: after.shown[field] }))
    .filter((change) => change.before !== change.after);
  const isExplained =
    before.fingerprint === after.fingerprint ||
    changes.some(({ field }) => !(field.split(".")[0]! in GUARDS.properties));
  return isExplained ? changes : [...changes, { field: "a masked value", before: MASK, after: MASK }];
}
