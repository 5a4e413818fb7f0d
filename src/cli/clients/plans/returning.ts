import type { Fields } from "../../../config/file/fields.js";
import { withFileRules } from "../../../config/file/sandbox.js";
import { Switches } from "../../../mounts/policy/switches.js";
import { Fault } from "../../../util/fault.js";
import { isCommittable, mayHoldSecret, writtenSecrets } from "../../editing/secrets.js";
import { stateFolder } from "../../invocation.js";
import { fieldsOf } from "../entries/merge.js";
import { exactly } from "../entries/translate.js";
import { isSame, plain, recordOf, stringsOf } from "../files/document.js";
import type { Moved } from "../files/journal.js";
import type { ClientState } from "./client-state.js";
import { pathInGlobal } from "./global-entries.js";

/** What a moved server has become, and how that is written into its client's entry. */

/** A moved server's entry as it is now, with what `patchbay disable` has switched off. `undefined` if it was removed. */
export function fieldsNow({ draft }: ClientState, moved: Moved): Fields | undefined {
  const { name, config } = moved;
  if (draft.read(config) === undefined)
    throw new Fault("not_found", `${config} is gone; add --as-moved to get the servers back as they were`);
  const entry = draft.open(config).value(...pathInGlobal({ draft, globalFile: config }, moved));
  if (entry === undefined) return undefined;
  const fields = withFileRules(fieldsOf(entry), draft.open(config).value("sandbox"));
  const off = new Switches(stateFolder()).off.filter(({ server }) => server === name);
  const tools = stringsOf(exactly(off.flatMap(({ tool }) => tool ?? [])));
  const disabled = fields.disabled || off.some(({ tool }) => tool === undefined) || undefined;
  return {
    ...fields,
    disabled,
    excludeTools: tools.length ? [...(fields.excludeTools ?? []), ...tools] : fields.excludeTools,
  };
}

/** Brings a server that is back in the client's file up to date, and says how. Throws if the client cannot say what it now is. */
export function update(state: ClientState, moved: Moved, now: Fields): string[] {
  const { client, draft } = state;
  const then = fieldsOf(moved.entry);
  const added = (now.excludeTools ?? []).filter((glob) => !then.excludeTools?.includes(glob));
  const byRule = client.deny !== undefined && added.every((glob) => /^[\w*-]+$/.test(glob));
  const [before, after] = [then, byRule ? { ...now, excludeTools: then.excludeTools } : now].map((fields) =>
    client.export(fields),
  );
  const isChanged = (key: string) =>
    !isSame(Reflect.get(then, key), Reflect.get(now, key)) && !(byRule && key === "excludeTools");
  const lost = after!.lost.filter((each) => !before!.lost.includes(each) || isChanged(each));
  if (lost.length) throw new Error(`${client.title} has no way to write its ${lost.join(", ")}`);
  if (byRule)
    client.deny?.(
      draft,
      moved.name,
      added.map((glob) => glob.replace(`${moved.name}__`, "")),
    );

  const keys = Object.keys({ ...before!.entry, ...after!.entry }).filter(
    (key) => !isSame(before!.entry[key], after!.entry[key]),
  );
  const [place, ...more] = moved.places.toReversed();
  const document = draft.open(place!.file);
  guardSecrets(state, document.file, then, now);
  if (keys.length && (more.length || place!.path.at(-2) !== client.key)) {
    // It was spread over several places, or in another form than `export` writes.
    for (const { file, path } of moved.places) draft.open(file).set(path, undefined);
    document.set([client.key, moved.name], after!.entry);
  } else {
    for (const key of keys)
      document.set(
        [...place!.path, key],
        changedValue(document.value(...place!.path, key), before!.entry[key], after!.entry[key]),
      );
    if (keys.includes("url")) document.set([...place!.path, "httpUrl"], undefined);
  }
  return [...keys.map((key) => `another ${key}`), ...(byRule ? added.map((tool) => `a deny rule for ${tool}`) : [])];
}

/** A literal that an entry has gained since its move may be a secret. Throws if git could commit it. */
function guardSecrets({ draft }: ClientState, file: string, then: Fields, now: Fields): void {
  const changed = <T>(old: Record<string, T> = {}, own: Record<string, T> = {}) =>
    Object.fromEntries(Object.entries(own).filter(([key, value]) => !isSame(value, old[key])));
  const gained: Fields = {
    ...changed<unknown>(then, now),
    env: changed(then.env, now.env),
    headers: changed(then.headers, now.headers),
  };
  const secrets = writtenSecrets(gained);
  if (secrets.length && isCommittable(file))
    throw new Error(`${secrets.join(", ")} seems to hold a secret, and git could commit ${file}`);
  if (mayHoldSecret(gained)) draft.setMode(file, 0o600);
}

/** Of a map such as `env`, only the members that changed are replaced, so the others keep their spelling. */
function changedValue(written: unknown, before: unknown, after: unknown): unknown {
  const [own, old, now] = [written, before, after].map(recordOf);
  if (own !== written || now !== after) return after;
  const keys = Object.keys({ ...old, ...now }).filter((key) => !isSame(old![key], now![key]));
  return plain({ ...own, ...Object.fromEntries(keys.map((key) => [key, now![key]])) });
}
