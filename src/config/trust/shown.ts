import { ENTRY_SCHEMA, type Fields, isRecord } from "../file/fields.js";
import { Mask, MASK, SECRET_NAME, secretsIn } from "../secrets/mask.js";

/** These fields do not affect what runs or is contacted. Any other, also one added later, needs approval. */
const HARMLESS = /^(?:description|scope|prefix|era|(?:in|ex)cludeTools|disabled|eager|pin|(?:t|startT|idleT)imeout)$/;

/** An entry's launch settings, as written. */
export function launchSettings(fields: Fields): [name: string, value: unknown][] {
  const given: Record<string, unknown> = { ...fields, type: fields.type === "sse" ? "sse" : undefined };
  return Object.keys(ENTRY_SCHEMA.properties)
    .filter((name) => !HARMLESS.test(name) && given[name] !== undefined)
    .toSorted()
    .map((name) => [name, given[name]]);
}

const REFERENCE = /\$\{[\w:.-]+\}/g;

/** The launch settings with secrets masked. A reference to a variable stays: it tells what the server will get. */
export function shownLaunch(fields: Fields): Record<string, unknown> {
  const words = [...(fields.command?.split(" ") ?? []), ...(fields.args ?? []).map(String), fields.url ?? ""];
  const mask = new Mask(secretsIn(words).filter((secret) => secret.replace(REFERENCE, "")));
  const hidden = (value: unknown) => [MASK, ...(JSON.stringify(value).match(REFERENCE) ?? [])].join(" ");
  const shown = (value: unknown, field: string): unknown => {
    if (Array.isArray(value)) return value.map((item) => mask.config(String(item)));
    if (!isRecord(value)) return typeof value === "string" ? mask.config(value) : value;
    const secret = (key: string) => field === "env" || field === "headers" || SECRET_NAME.test(key);
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [key, secret(key) ? hidden(member) : shown(member, key)]),
    );
  };
  const settings = launchSettings(fields).toSorted(([a], [b]) => Number(b === "command") - Number(a === "command"));
  return Object.fromEntries(settings.map(([name, value]) => [name, shown(value, name)]));
}
