import { GROUPS } from "../../../config/entry.js";
import { appUriOf, hasEntrypoints, isAppUri, isVisibleTo } from "../../../protocol/apps.js";
import { Json } from "../../../protocol/json/json.js";
import { Fault } from "../../../util/fault.js";
import type { Target } from "../../calls/target.js";
import type { ToolFilter } from "../../policy/tool-filter.js";
import type { MountSet } from "../../sessions/mount-set.js";
import { type Mount, mountIdOf } from "../../upstreams/mount.js";
import { fitOf, likelyOwners } from "../../view/names.js";
import type { Route } from "../../view/table.js";

/**
 * Why a server's app may be on screen. `heard`: an app-only tool was called before any app was opened, so its app is
 * older than the session.
 */
type Sign = "opened" | "heard";

const definitionOf = ({ item }: Route) => new Json(item.text);

const quoted = (text: string) => JSON.stringify(text.slice(0, 200));

const namesOf = (mounts: Mount[]) => mounts.map(({ entry }) => entry.name).join(", ");

/** Such as `ui://weather`. */
const originOf = (uri: string) => uri.split("/", 3).join("/");

const ONE_SERVER = "connect the client to each by itself, with /mcp?server=NAME or `patchbay connect --server NAME`";

function offers({ upstream: { lists } }: Mount, uri: string): boolean {
  const isListed = lists.list("resources")?.items.some(({ name }) => name === uri);
  return isListed || !!lists.list("resourceTemplates")?.items.some(({ name }) => fitOf(name, uri) >= 0);
}

/**
 * Where one request of a client with apps goes. An app uses its server's own names and URIs, and its host does not say
 * which app has asked. The router's checks still decide whether the request runs.
 */
export class AppRoutes {
  /** The servers of which this client can show an app or has one open, each with the URIs of its apps. */
  readonly #apps = new Map<Mount, string[]>();

  constructor(
    private readonly set: MountSet,
    private readonly filter: ToolFilter,
  ) {
    for (const route of set.view.table("tools").apps) {
      const mount = set.mounts.get(route.mountId);
      if (!mount || (!this.#was("opened", mount) && set.view.withheld(route, filter))) continue;
      const uris = this.#apps.get(mount) ?? [];
      uris.push(appUriOf(definitionOf(route))!);
      this.#apps.set(mount, uris);
    }
  }

  /** Throws if the name is ambiguous, or if the call can only have come from another server's app. */
  tool(name: string, listed: Target | undefined): Target | undefined {
    const target = listed ?? this.#byOwnName(name);
    const route = target?.route;
    // The checks refuse a hidden tool, without a word about it.
    if (!target || !route || this.set.view.withheld(route, this.filter)) return target;
    const { mount } = target;
    const opensApp = listed && route.item.hasApp && (!route.item.appOnly || hasEntrypoints(definitionOf(route)));
    if (opensApp) this.#note("opened", mount);
    else if (route.item.appOnly) this.#admitAppCall(name, mount);
    return target;
  }

  /** Throws if several servers' apps may mean the URI. */
  resource(uri: string, listed: Target | undefined): Target | undefined {
    if (!listed && this.#isLoading) return undefined;
    const mounts = [...this.#apps.keys()];
    const isAppOf = (mount: Mount, own: string) => this.#apps.get(mount)?.includes(own) === true;
    const target =
      listed ??
      this.#at(
        mounts.find((mount) => isAppOf(mount, uri)),
        uri,
      );
    if (target && isAppOf(target.mount, target.name)) {
      this.#note("opened", target.mount);
      return target;
    }
    // A URI of another scheme may be the model's, and newer than its server's list.
    if (!isAppUri(uri)) return listed;
    if (!listed) return this.guess(uri);
    // Only apps read other `ui://` resources, so one that two servers have is the open app's.
    const [open, ...others] = this.#open;
    return open && !others.length && open !== listed.mount && offers(open, uri) ? this.#at(open, uri) : listed;
  }

  /** The server whose app may mean a URI that no server lists. Throws if there are several. */
  guess(uri: string): Target | undefined {
    const open = this.#open;
    // A URI may hold a secret, so one of another scheme goes only to a server whose app may have asked.
    const candidates = open.length || !isAppUri(uri) ? open : [...this.#apps.keys()];
    const alike = candidates.filter((mount) => this.#apps.get(mount)!.some((app) => originOf(app) === originOf(uri)));
    const owners = alike.length ? alike : candidates;
    if (owners.length < 2) return this.#at(owners[0], uri);
    const reason = `no server lists ${quoted(uri)}, and the apps of several may mean it (${namesOf(owners)}); ${ONE_SERVER}`;
    throw new Fault("unknown_resource", reason, { data: { uri } });
  }

  get #open(): Mount[] {
    return [...this.#apps.keys()].filter((mount) => this.#was("opened", mount));
  }

  /** A catalog that is on its way may have the name or the URI too. The router waits for it, and asks again. */
  get #isLoading(): boolean {
    return [...this.set.mounts.values()].some(
      ({ upstream: { lists } }) => !lists.shared?.catalog && lists.shared?.pending !== undefined,
    );
  }

  #at(mount: Mount | undefined, uri: string): Target | undefined {
    return mount && { mount, name: uri, exposed: uri };
  }

  /** A hidden tool counts too, or else hiding it would send its app's calls to another server. */
  #byOwnName(name: string): Target | undefined {
    const { view, mounts } = this.set;
    if (this.#isLoading) return undefined;
    const found = [...(this.#apps.size ? view.table("tools").routes.values() : [])].flatMap((route) => {
      const mount = route.item.name === name ? mounts.get(route.mountId) : undefined;
      return mount && this.#apps.has(mount) ? [{ mount, name, exposed: route.exposed, route, byOtherName: true }] : [];
    });
    if (found.length < 2)
      return found.find(
        ({ mount, route }) => isVisibleTo("app", definitionOf(route)) && !this.#mayBeAnothers(name, mount),
      );
    if (found.every(({ route }) => view.withheld(route, this.filter))) return undefined;
    const servers = namesOf(found.map(({ mount }) => mount));
    const reason = `${quoted(name)} is a tool of several servers with an app (${servers}), and the call does not say which it means; ${ONE_SERVER}`;
    throw new Fault("unknown_tool", reason);
  }

  /** Whether the model may mean another entry's tool, which it still knows from before that server failed or was switched off. */
  #mayBeAnothers(name: string, mount: Mount): boolean {
    const { view, groups, mounts } = this.set;
    const others = GROUPS.flatMap((group) => groups?.[group].entries ?? []).filter(
      (entry) => entry.name !== mount.entry.name,
    );
    return likelyOwners(others, (entry) => view.namingOf(entry), name).some(
      (entry) =>
        view.namingOf(entry).prefix !== "" ||
        (!this.#was("opened", mount) && !mounts.get(mountIdOf(entry))?.upstream.catalog),
    );
  }

  /** Throws if the call of an app-only tool can only have come from another server's app. */
  #admitAppCall(name: string, mount: Mount): void {
    if (this.#was("opened", mount) || this.#was("heard", mount)) return;
    if (!this.#open.length) return this.#note("heard", mount);
    const reason = `${quoted(name)} is only for the app of ${mount.entry.name}, which this session has not opened`;
    throw new Fault("unknown_tool", reason);
  }

  #was(sign: Sign, { id }: Mount): boolean {
    return this.set.session?.called.hasNote(`app ${sign} ${id}`) ?? false;
  }

  #note(sign: Sign, { id }: Mount): void {
    this.set.session?.called.note(`app ${sign} ${id}`);
  }
}
