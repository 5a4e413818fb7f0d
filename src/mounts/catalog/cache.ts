import { rmSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import type { Entry } from "../../config/entry.js";
import { argumentPath, findProgram } from "../../config/resolve/command.js";
import { mayShapeLists } from "../../config/resolve/environment.js";
import type { Runtime } from "../../config/runtime.js";
import type { Mask } from "../../config/secrets/mask.js";
import { toBytes, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { load, store, storedIn } from "../../state/store.js";
import { loginKey } from "../../transports/oauth/logins.js";
import { environmentOf } from "../../transports/stdio/stdio.js";
import { fromEpoch, isInFuture, toEpoch } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { stampOf } from "../../util/paths.js";
import { checker, listOf, mapOf, number, oneOf, open, text } from "../../util/schema.js";
import { ALL_KINDS, type Catalog, eachKind, isDeclared, toList } from "./catalog.js";
import { CatalogPruner, type Origin } from "./pruning.js";

const verdict = open(
  { era: oneOf("legacy", "modern"), transport: oneOf("stdio", "streamable-http", "sse") },
  "era",
  "transport",
);
const checkFile = checker(
  open(
    {
      stamp: text,
      checks: number,
      fetchedAt: number,
      verdict,
      content: text,
      sum: text,
      ttls: mapOf(open({ ms: number, endsAt: number }, "ms", "endsAt")),
    },
    "stamp",
    "fetchedAt",
    "verdict",
    "content",
    "sum",
  ),
);

const checkLeftOut = checker(listOf(open({ name: text, reason: text }, "name", "reason")));

/** The edition of the checks that a fetched list passes. Raise it with a new check, and older files are fetched anew. */
const CHECKS = 2;

/** The stamp of a registered server, which ends with its program. */
const UNSTORED = "unstored";

/** `key` names a catalog's file, and starts with the key of its login if it has one. `stamp` is the state of the program files that the catalog came from. */
export interface CacheKey {
  key: string;
  stamp: string;
  origin: Origin;
}

/** What a catalog depends on, besides its entry. */
export interface CatalogSpec {
  readonly clientCapabilities: Json;
  readonly catalogScope: string | undefined;
  readonly workspace?: string | undefined;
}

function originOf(
  { name, group, launch }: Entry,
  { clientCapabilities, catalogScope, workspace }: CatalogSpec,
): Origin {
  const isOfWorkspace =
    group !== "global" ||
    (catalogScope !== undefined && isAbsolute(catalogScope)) ||
    (launch.transport === "stdio" && launch.cwd === workspace);
  return {
    server: digest([group, name, clientCapabilities.text], 12),
    workspace: isOfWorkspace ? workspace : undefined,
  };
}

/** Catalogs on disk. A catalog that cannot be read or written is simply fetched again. */
export class CatalogCache {
  readonly #folder: string;
  /** Kept for one turn of the event loop. That halves the time of a config edit with 1,000 sessions. */
  readonly #keys = new Map<string, CacheKey>();

  readonly pruner: CatalogPruner;

  /** `mounted` returns the keys of the catalogs that are in use. */
  constructor(
    mounted: () => CacheKey[],
    private readonly runtime: Runtime,
  ) {
    this.#folder = join(runtime.settings.folders.cache, "catalogs");
    this.pruner = new CatalogPruner(
      this.#folder,
      () => new Set(mounted().map(({ key }) => this.#fileOf(key))),
      runtime,
    );
  }

  keyOf(entry: Entry, spec: CatalogSpec): CacheKey {
    const { name, key: entryKey, launch, fields } = entry;
    const { clientCapabilities: capabilities, catalogScope: scope } = spec;
    const id = `${name} ${entryKey} ${scope} ${capabilities.text}`;
    let cacheKey = this.#keys.get(id);
    if (cacheKey) return cacheKey;
    const origin = originOf(entry, spec);
    if (launch.transport === "stdio") {
      const { launcher: _, module: _module, ...all } = launch;
      const isNamed = (variable: string) => variable in (fields.env ?? {}) || fields.envFile !== undefined;
      const matters = ([variable]: [string, unknown]) => isNamed(variable) || mayShapeLists(variable, name);
      const own =
        fields.inheritEnv && !Array.isArray(fields.inheritEnv)
          ? { ...all, env: Object.fromEntries(Object.entries(all.env).filter(matters)) }
          : all;
      const program = findProgram(launch.command, environmentOf(launch).PATH, launch.cwd) ?? "";
      const files = launch.args.map((arg) => argumentPath(arg, launch.cwd));
      cacheKey = {
        key: digest([name, own, program, fields.era, scope, capabilities.text]),
        stamp: digest([program, ...files].map(stampOf)),
        origin,
      };
    } else {
      const key = [loginKey({ name, launch }) ?? [], digest(id)].flat().join("-");
      cacheKey = { key, stamp: launch.transport === "local" ? UNSTORED : "", origin };
    }
    if (!this.#keys.size) setImmediate(() => this.#keys.clear());
    this.#keys.set(id, cacheKey);
    return cacheKey;
  }

  /** `fetchedAt` is on the runtime's clock. */
  read({ key, stamp }: CacheKey, mask: Mask): { catalog: Catalog; fetchedAt: number } | undefined {
    const file = this.#fileOf(key);
    try {
      const found = load(file, checkFile);
      if (!found || found.stamp !== stamp || found.checks !== CHECKS) return undefined;
      const content = found.content.replace(PLACEHOLDER, (_, index: string) => mask.long[Number(index)] ?? "");
      if (digest(content) !== found.sum) throw new Error("its checksum is wrong");
      const json = new Json(toBytes(content));
      const leftOut = checkLeftOut(json.get("leftOut")?.value ?? []);
      const onClock = (epoch: number) =>
        isInFuture(found.fetchedAt) ? -Infinity : fromEpoch(this.runtime.clock, epoch);
      const lists = eachKind((kind) => {
        const ttl = found.ttls?.[kind];
        const list = toList(kind, json.get(kind)?.items ?? [], kind === "tools" ? leftOut : []);
        return { ...list, ttl: ttl && { ms: ttl.ms, endsAt: onClock(ttl.endsAt) } };
      });
      const capabilities = json.get("capabilities") ?? Json.EMPTY;
      // An earlier version did not fetch every list.
      if (ALL_KINDS.some((kind) => !json.get(kind) && isDeclared(kind, capabilities))) return undefined;
      return {
        catalog: {
          detected: found.verdict,
          capabilities,
          instructions: json.get("instructions")?.string,
          serverInfo: json.get("serverInfo"),
          lists,
        },
        fetchedAt: onClock(found.fetchedAt),
      };
    } catch (error) {
      // The file may be whole, and readable a moment later.
      if (Fault.from(error).code === "unavailable") return undefined;
      this.runtime.log.warn(
        { error: mask.text(messageOf(error)) },
        `the cached catalog ${file} is damaged, and is fetched anew`,
      );
      this.remove({ key });
      return undefined;
    }
  }

  write({ key, stamp, origin }: CacheKey, catalog: Catalog, mask: Mask): void {
    if (stamp === UNSTORED || catalog.partial) return;
    const lists = eachKind((kind) => Json.array(catalog.lists[kind].items.map((item) => new Json(item.text))));
    const instructions = catalog.instructions === undefined ? undefined : Json.of(catalog.instructions);
    const leftOut = Json.of(catalog.lists.tools.leftOut);
    const whole = toText(
      Json.object({
        capabilities: catalog.capabilities,
        instructions,
        serverInfo: catalog.serverInfo,
        ...lists,
        leftOut,
      }).text,
    );
    if (mask.fetched.some((secret) => whole.includes(secret))) return;
    // A server may quote its own settings. The key covers them, so they can be put back when the file is read.
    const content = mask.long.reduce((rest, secret, index) => rest.replaceAll(secret, `\uF8FE${index}\uF8FF`), whole);
    // A secret may also be spelled with escapes, and then the catalog is not kept.
    const decoded = mask.inText.length
      ? content.replace(ESCAPE, (escape) =>
          escape.length > 2 ? String.fromCharCode(parseInt(escape.slice(2), 16)) : escape[1]!,
        )
      : "";
    if (mask.text(decoded) !== decoded) return;
    const ttls = eachKind((kind) => {
      const { ttl } = catalog.lists[kind];
      return ttl && { ms: ttl.ms, endsAt: toEpoch(this.runtime.clock, ttl.endsAt) };
    });
    const file = { stamp, origin, fetchedAt: Date.now(), verdict: catalog.detected, content, sum: digest(whole), ttls };
    this.#attempt(() => store(this.#fileOf(key), { ...file, checks: CHECKS }, false));
    this.pruner.written(this.#fileOf(key), origin);
  }

  remove({ key }: Pick<CacheKey, "key">): void {
    this.#attempt(() => rmSync(this.#fileOf(key), { force: true }));
  }

  /** Removes every catalog that was fetched with this login, for whichever workspace and client. */
  removeOfLogin(login: string): void {
    this.#attempt(() => {
      for (const file of storedIn(this.#folder)) if (basename(file).startsWith(login)) rmSync(file);
    });
  }

  #fileOf(key: string): string {
    return join(this.#folder, `${key}.json`);
  }

  #attempt(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.runtime.log.warn(`the catalog cache is not kept: ${messageOf(error)}`);
    }
  }
}

const ESCAPE = /\\(?:u[\da-f]{4}|.)/gi;
const PLACEHOLDER = /\uF8FE(\d+)\uF8FF/g;
