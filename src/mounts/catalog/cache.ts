import { rmSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { findProgram } from "../../config/resolve/command.js";
import { digest } from "../../util/hash.js";
import type { Entry } from "../../config/entry.js";
import type { Mask } from "../../config/secrets/mask.js";
import { stampOf } from "../../util/paths.js";
import { checker, number, oneOf, open, text } from "../../util/schema.js";
import type { Settings } from "../../config/settings.js";
import { load, store, storedIn } from "../../state/store.js";
import { toBytes, toText } from "../../protocol/json/bytes.js";
import { messageOf } from "../../util/fault.js";
import { Json } from "../../protocol/json/json.js";
import { environmentOf } from "../../transports/stdio/stdio.js";
import { type Catalog, eachKind, toList } from "./catalog.js";

const verdict = open(
  { era: oneOf("legacy", "modern"), transport: oneOf("stdio", "streamable-http", "sse") },
  "era",
  "transport",
);
const checkFile = checker(
  open(
    { stamp: text, fetchedAt: number, verdict, content: text, sum: text },
    "stamp",
    "fetchedAt",
    "verdict",
    "content",
    "sum",
  ),
);

/** The stamp of a registered server, which ends with its program. */
const UNSTORED = "unstored";
const UNUSED_MS = 30 * 86_400_000;

/** Where a catalog is filed, and the state of the files that it came from. */
export interface Address {
  key: string;
  stamp: string;
}

/** Catalogs on disk. Anything wrong with one only means that it is fetched again. */
export class CatalogCache {
  private readonly folder: string;
  /** Sessions reconciled in one turn share the look at an entry's files. */
  private readonly addresses = new Map<string, Address>();

  constructor(
    settings: Settings,
    private readonly log: Logger,
  ) {
    this.folder = join(settings.folders.cache, "catalogs");
    this.attempt(() => {
      for (const file of storedIn(this.folder)) if (Date.now() - statSync(file).mtimeMs > UNUSED_MS) rmSync(file);
    });
  }

  addressOf({ name, key, launch, fields }: Entry, offer: Json, root: string | undefined): Address {
    const id = `${name} ${key} ${root} ${offer.text}`;
    let address = this.addresses.get(id);
    if (address) return address;
    if (launch.transport === "stdio") {
      const { launcher: _, module: _module, ...own } = launch;
      const program = findProgram(launch.command, environmentOf(launch).PATH) ?? "";
      const files = launch.args.map((arg) => resolve(launch.cwd, arg.replace(/^-[\w-]+=/, "")));
      address = {
        key: digest([name, own, program, fields.era, root, offer.text]),
        stamp: digest([program, ...files].map(stampOf)),
      };
    } else address = { key: digest(id), stamp: launch.transport === "local" ? UNSTORED : "" };
    if (!this.addresses.size) setImmediate(() => this.addresses.clear());
    this.addresses.set(id, address);
    return address;
  }

  read({ key, stamp }: Address, mask: Mask): { catalog: Catalog; fetchedAt: number } | undefined {
    const file = join(this.folder, `${key}.json`);
    try {
      const found = load(file, checkFile);
      if (!found || found.stamp !== stamp) return undefined;
      const content = found.content.replace(PLACEHOLDER, (_, index: string) => mask.long[Number(index)] ?? "");
      if (digest(content) !== found.sum) throw new Error("its checksum is wrong");
      const json = new Json(toBytes(content));
      const lists = eachKind((kind) => toList(kind, json.get(kind)?.items ?? []));
      const capabilities = json.get("capabilities") ?? Json.EMPTY;
      return {
        catalog: { verdict: found.verdict, capabilities, instructions: json.get("instructions")?.string, lists },
        fetchedAt: found.fetchedAt,
      };
    } catch {
      this.log.warn(`the cached catalog ${file} is damaged, and is fetched anew`);
      this.attempt(() => rmSync(file, { force: true }));
      return undefined;
    }
  }

  write({ key, stamp }: Address, catalog: Catalog, mask: Mask): void {
    if (stamp === UNSTORED || catalog.partial) return;
    const lists = eachKind((kind) => Json.array(catalog.lists[kind].items.map((item) => new Json(item.text))));
    const instructions = catalog.instructions === undefined ? undefined : Json.of(catalog.instructions);
    const whole = toText(Json.object({ capabilities: catalog.capabilities, instructions, ...lists }).text);
    // A server may quote its own settings. The key covers them, so they can be put back when the file is read.
    const content = mask.long.reduce((rest, secret, index) => rest.replaceAll(secret, `\uF8FE${index}\uF8FF`), whole);
    // A secret may also be spelled with escapes, and then the catalog is not kept.
    const decoded = mask.long.length
      ? content.replace(ESCAPE, (escape) =>
          escape.length > 2 ? String.fromCharCode(parseInt(escape.slice(2), 16)) : escape[1]!,
        )
      : "";
    if (mask.text(decoded) !== decoded) return;
    const file = { stamp, fetchedAt: Date.now(), verdict: catalog.verdict, content, sum: digest(whole) };
    this.attempt(() => store(join(this.folder, `${key}.json`), file, false));
  }

  private attempt(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.log.warn(`the catalog cache is not kept: ${messageOf(error)}`);
    }
  }
}

const ESCAPE = /\\(?:u[\da-f]{4}|.)/gi;
const PLACEHOLDER = /\uF8FE(\d+)\uF8FF/g;
