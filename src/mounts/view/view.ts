import { digest } from "../../util/hash.js";
import { legacyTool, mapAppUri } from "../../protocol/content.js";
import { stamp } from "../../protocol/translation.js";
import { Json, Prepared } from "../../protocol/json/json.js";
import { withTimeout } from "../../util/async.js";
import { type Kind, KINDS } from "../catalog/catalog.js";
import { showsMounts } from "./names.js";
import type { Narrowing } from "../policy/tool-filter.js";
import { rankingOf, searchTools } from "../builtin/search/tools.js";
import type { Session } from "../session.js";
import { sightOf, withheld } from "../policy/visibility.js";
import { needsStatus, STATUS_TOOL } from "../status.js";
import { type Part, partsIdOf, type Route, type Table } from "./table.js";

const LISTS_KEPT = 16;

/** What a session's clients see: its mounts' catalogs, merged. */
export class View {
  private tables: Partial<Record<Kind, Table>> = {};
  private current: Partial<Record<Kind, Table>> = {};
  private signatures: Record<string, string> = {};

  constructor(private readonly session: Session) {}

  invalidate(): void {
    this.current = {};
  }

  /** Lets go of the tables, but for those that hold who owns a contested name. */
  release(): void {
    this.current = {};
    this.tables = Object.fromEntries(Object.entries(this.tables).filter(([, table]) => table.contested));
  }

  table(kind: Kind): Table {
    const { hub, resources } = this.session;
    return (this.current[kind] ??= this.tables[kind] =
      hub.tables.get(kind, this.parts(kind), this.tables[kind], kind === "resources" ? resources.links : undefined));
  }

  /** What a client may see. */
  routes(kind: Kind, narrowing: Narrowing): Route[] {
    return [...this.table(kind).routes.values()].filter(
      (route) => kind !== "tools" || !withheld(this.session, route, narrowing),
    );
  }

  /** A definition as clients get it. */
  define(kind: Kind, { item, exposed, mountId }: Route): Json {
    const own = new Json(item.text);
    const named = exposed === item.name ? own : own.with({ [KINDS[kind].key]: Json.of(exposed) });
    return item.hasApp ? mapAppUri(named, (uri) => this.session.resources.expose(mountId, uri)) : named;
  }

  /** What to wait for until the catalogs are as complete as they will be in time; nothing if they are. */
  settled(kind?: Kind, limit = this.session.hub.settings.listTimeout): Promise<unknown> | undefined {
    const { mounts } = this.session;
    const awaited = [];
    for (const { upstream } of mounts.values()) {
      const promise = upstream.awaited(kind);
      if (promise) awaited.push(promise);
    }
    if (!awaited.length || limit <= 0) return undefined;
    const deadline = Date.now() + limit;
    return withTimeout(Promise.all(awaited), limit).then(
      () => this.session.mounts === mounts || this.settled(undefined, deadline - Date.now()),
    );
  }

  /** A list's result, serialised once for all who see the same. */
  list(kind: Kind, modern: boolean, narrowing: Narrowing): Prepared {
    const { session } = this;
    const table = this.table(kind);
    const tools = kind === "tools";
    const status = tools && needsStatus(session);
    // The URI of an app depends on what else this session has mounted.
    const apps = table.apps.map((route) => this.define(kind, route).get("_meta")?.text);
    const key = tools ? `${modern} ${status} ${sightOf(session)} ${narrowing.query} ${apps.join()}` : `${modern}`;
    let list = table.lists.get(key);
    if (list) return list;
    const routes = this.routes(kind, narrowing);
    let definitions: Json[];
    if (tools && narrowing.search) {
      definitions = searchTools(session, routes, narrowing.readOnly);
      void rankingOf(table);
    } else {
      definitions = routes.map((route) =>
        tools && !modern ? legacyTool(this.define(kind, route)) : this.define(kind, route),
      );
      if (tools && (status || !routes.length)) definitions.push(STATUS_TOOL);
    }
    const result = Json.object({ [kind]: Json.array(definitions) });
    list = new Prepared((modern ? stamp(result, KINDS[kind].method) : result).text);
    if (table.lists.size === LISTS_KEPT) table.lists.delete(table.lists.keys().next().value!);
    table.lists.set(key, list);
    return list;
  }

  /** The servers' instructions, each under its name. */
  instructions(): string | undefined {
    const sections = [...this.session.mounts.values()].flatMap((mount) => {
      const text = this.session.hub.pins.instructionsOf(this.session, mount);
      return text?.trim() ? [`# ${mount.entry.name}\n\n${text}`] : [];
    });
    return sections.join("\n\n") || undefined;
  }

  /** The list-changed notices that are due since the last call. */
  notices(): string[] {
    const idOf = (kind: Kind) => partsIdOf(kind, this.parts(kind));
    const now = {
      tools: digest([idOf("tools"), needsStatus(this.session), sightOf(this.session)], 12),
      prompts: idOf("prompts"),
      resources: idOf("resources") + idOf("resourceTemplates"),
    };
    const due = Object.entries(now).filter(([list, signature]) => (this.signatures[list] ?? signature) !== signature);
    this.signatures = now;
    return due.map(([list]) => `notifications/${list}/list_changed`);
  }

  private parts(kind: Kind): Part[] {
    const template = this.session.hub.settings.toolNames;
    const parts: Part[] = [];
    for (const { id, entry, suffix, upstream } of this.session.mounts.values()) {
      const list = upstream.catalog?.lists[kind];
      if (!list?.items.length) continue;
      const { prefix, includeTools, excludeTools } = entry.fields;
      const naming = { template, server: entry.name, prefix, suffix: showsMounts(template) ? suffix : "" };
      parts.push({
        mountId: id,
        naming,
        list,
        ...(kind === "tools" && { include: includeTools, exclude: excludeTools }),
      });
    }
    return parts;
  }
}
