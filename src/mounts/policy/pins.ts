import { join } from "node:path";
import { toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { load, store } from "../../state/store.js";
import { checker, listOf, mapOf, open, text } from "../../util/schema.js";
import type { Item } from "../catalog/catalog.js";
import type { Mount } from "../upstreams/mount.js";

const checkFile = checker(
  open({ servers: mapOf(listOf(open({ name: text, definition: text }, "name", "definition"))) }, "servers"),
);

/** A withheld tool, with its current definition and the one approved before, both as indented JSON. */
export interface PinChange {
  name: string;
  before?: string;
  after: string;
}

function indented(value: Json, indent: string): string {
  const inner = `${indent}  `;
  const members = value.entries
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, member]) => `${JSON.stringify(key)}: ${indented(member, inner)}`);
  const lines = value.isObject ? members : value.items.map((item) => indented(item, inner));
  const [opening, closing] = value.isObject ? "{}" : "[]";
  if (!value.isObject && !value.isArray)
    return value.string === undefined ? toText(value.text) : JSON.stringify(value.string);
  return lines.length
    ? `${opening}\n${inner}${lines.join(`,\n${inner}`)}\n${indent}${closing}`
    : `${opening}${closing}`;
}

/** Approvals belong to an entry's place and name, so that they hold against a new version of its server. */
const keyOf = (workspace: string | undefined, { entry }: Mount) =>
  JSON.stringify([entry.group, entry.name, entry.group === "global" ? "" : (workspace ?? "")]);

/** A model reads instructions as it reads descriptions, so they are pinned too, as an item with an empty name. */
function instructionsItem({ upstream }: Mount): Item[] {
  const text = upstream.catalog?.instructions;
  return text ? [{ name: "", text: Json.of(text).text }] : [];
}

/** The approved definitions of the tools of entries with `"pin": true`. */
export class Pins {
  #revision = 0;
  #servers: ReturnType<typeof checkFile>["servers"];
  readonly #file: string;
  /** Without this cache, listing a pinned server of 500 tools takes four times as long. */
  readonly #definitions = new WeakMap<Item, string>();

  constructor(state: string) {
    this.#file = join(state, "pins.json");
    this.#servers = load(this.#file, checkFile)?.servers ?? {};
  }

  /** Changes with every approval. */
  get revision(): number {
    return this.#revision;
  }

  approves(workspace: string | undefined, mount: Mount, item: Item): boolean {
    const approved = this.#approved(workspace, mount, item);
    // An approval from before a value became a secret has that value in it.
    return approved === this.#definitionOf(item) || approved === this.#storableOf(mount, item);
  }

  /** A server's instructions, unless they wait for approval. */
  instructionsOf(workspace: string | undefined, mount: Mount): string | undefined {
    const waiting =
      mount.entry.fields.pin && instructionsItem(mount).some((item) => !this.approves(workspace, mount, item));
    return waiting ? undefined : mount.upstream.catalog?.instructions;
  }

  /** Which of these tools, and of the server's instructions, wait for approval. */
  changes(workspace: string | undefined, mount: Mount, tools: Item[]): PinChange[] {
    return [...instructionsItem(mount), ...tools]
      .filter((item) => !this.approves(workspace, mount, item))
      .map((item) => ({
        name: item.name,
        before: this.#approved(workspace, mount, item),
        after: this.#storableOf(mount, item),
      }));
  }

  approve(workspace: string | undefined, mount: Mount, changes: PinChange[]): void {
    const key = keyOf(workspace, mount);
    const kept = this.#servers[key]?.filter((tool) => !changes.some(({ name }) => name === tool.name)) ?? [];
    const servers = {
      ...this.#servers,
      [key]: [...kept, ...changes.map(({ name, after }) => ({ name, definition: after }))],
    };
    store(this.#file, { servers });
    this.#servers = servers;
    this.#revision++;
  }

  #approved(workspace: string | undefined, mount: Mount, item: Item): string | undefined {
    return this.#servers[keyOf(workspace, mount)]?.find(({ name }) => name === item.name)?.definition;
  }

  /** All of a definition that can sway a model or a permission rule. The order of keys and the spacing do not count. */
  #definitionOf(item: Item): string {
    const definition =
      this.#definitions.get(item) ?? indented(new Json(item.text).with({ _meta: undefined, icons: undefined }), "");
    this.#definitions.set(item, definition);
    return definition;
  }

  /** The definition without the values of secrets from commands, which must not be stored. */
  #storableOf({ entry }: Mount, item: Item): string {
    return entry.mask.withoutFetched(this.#definitionOf(item));
  }
}
