import { editString } from "../../../protocol/content.js";
import { Json } from "../../../protocol/json/json.js";
import { type Outcome, required } from "../../../protocol/messages.js";
import { checkSkill, moveSkill, normalUri, SKILLS, skillSettings } from "../../../protocol/skills.js";
import { withTimeout } from "../../../util/async.js";
import { Fault, messageOf } from "../../../util/fault.js";
import type { CallRequest } from "../../calls/call.js";
import { rename, type Router } from "../../calls/router.js";
import { findResource, type Target } from "../../calls/target.js";
import type { ToolFilter } from "../../policy/tool-filter.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { Mount } from "../../upstreams/mount.js";
import { lookAgain } from "../../view/unknown.js";
import type { View } from "../../view/view.js";
import type { Extension, MethodHandler } from "../extension.js";
import { directoryFromEntries } from "./directory.js";
import { hasSkills, type SkillSpace, SkillSpaces } from "./space.js";
import { movedUri, readMoved } from "./uris.js";

const GET = "skills/get";
const READ_DIRECTORY = "resources/directory/read";

const readsDirectories = ({ upstream }: Mount) =>
  skillSettings(upstream.catalog?.capabilities)?.get("directoryRead")?.text === "true";

const serversOf = (view: View, filter: ToolFilter) =>
  [...view.source.mounts.values()].filter((mount) => hasSkills(mount) && view.reaches(mount, filter));

/** The entry in a server's answer to `skills/get`. Throws unless it is well formed, and is the one that was asked for. */
function entryIn(result: Json, uri: string): Json {
  const entry = result.get("skill") ?? Json.NULL;
  checkSkill(entry.value);
  if (normalUri(entry.get("uri")?.string ?? "") !== normalUri(uri)) throw new Error("it is that of another skill");
  return entry;
}

/**
 * Serves `skills/get` and directory reads, and decides where the URIs of skills lead. `skills/list` is one of the
 * catalog's lists, and a skill's file is read as any resource is.
 */
export class Skills implements Extension {
  readonly #spaces = new SkillSpaces();

  readonly methods = {
    [GET]: this.#handler(GET, (set, params, request) => this.#get(set, params, request)),
    [READ_DIRECTORY]: this.#handler(READ_DIRECTORY, (set, params, request) =>
      this.#readDirectory(set, params, request),
    ),
  };

  constructor(private readonly router: () => Router) {}

  /** A legacy client is told only once, so a server that has yet to answer counts as one that may have skills. */
  capabilities(view: View, { filter }: Pick<CallRequest, "filter">): Json | undefined {
    const servers = serversOf(view, filter);
    const isAwaited = ({ upstream, entry }: Mount) =>
      !upstream.catalog && !upstream.fault && !filter.leavesOut(entry.group, entry.name);
    const isLocating = view.source.sessionId === undefined;
    const mayCome = filter.server === undefined && (isLocating || [...view.source.mounts.values()].some(isAwaited));
    if (!servers.length && !mayCome) return undefined;
    return Json.of({ extensions: { [SKILLS]: servers.some(readsDirectories) ? { directoryRead: true } : {} } });
  }

  uriSpace(view: View): SkillSpace | undefined {
    return this.#spaces.of(view);
  }

  #handler(
    method: string,
    serve: (set: MountSet, params: Json, request: CallRequest) => Promise<Json | undefined>,
  ): MethodHandler {
    return (set, params, caller) => {
      // For a client of one server, every URI is that server's own.
      if (caller.filter.server !== undefined) return this.router().route(set, method, params, caller);
      this.router().settleBy({ set, method, params, caller }, serve(set, params, caller));
    };
  }

  async #get(set: MountSet, params: Json, request: CallRequest): Promise<undefined> {
    const { view } = set;
    const exposed = required(params, "uri");
    if (!this.#spaces.isPlaced(view, exposed)) await this.#lookFor(set, exposed, request.filter);
    if (request.abandoned) return undefined;
    const target = this.#targetOf(set, exposed, request.filter, "skill");
    const present = (result: Json) => this.#presentEntry(view, target, result, request.filter);
    this.router().call(set, { ...target, present }, GET, rename(params, "uri", target.name), request);
    return undefined;
  }

  async #readDirectory(set: MountSet, params: Json, request: CallRequest): Promise<Json | undefined> {
    const { view } = set;
    const { filter } = request;
    const exposed = required(params, "uri");
    if (!this.#spaces.isPlaced(view, exposed))
      await lookAgain(view, { wanted: "resources", exposed, filter }, () => findResource(set, exposed));
    if (request.abandoned) return undefined;
    const target = this.#targetOf(set, exposed, filter, "directory");
    const { mount, name } = target;
    if (!readsDirectories(mount)) {
      await withTimeout(
        Promise.resolve(mount.upstream.pendingLists("skills")),
        view.runtime.settings.listTimeout,
        view.runtime.clock,
      );
      set.token?.check();
      return directoryFromEntries(this.#targetOf(set, exposed, filter, "directory"));
    }
    const expose = (uri: string) =>
      exposed !== name && uri.startsWith(`${name}/`)
        ? exposed + uri.slice(name.length)
        : view.resources.expose(mount.id, uri);
    const present = (result: Json) =>
      result.edit("resources", (children) => children.map((child) => editString(child, "uri", expose)));
    this.router().call(set, { ...target, present }, READ_DIRECTORY, rename(params, "uri", name), request);
    return undefined;
  }

  /** Throws unless the URI leads to a server with skills that the client reaches. A hidden skill is an unknown one. */
  #targetOf(set: MountSet, exposed: string, filter: ToolFilter, noun: string): Target {
    const target = findResource(set, exposed);
    if (target && hasSkills(target.mount) && set.view.reaches(target.mount, filter)) return target;
    throw this.#unknown(set.view, exposed, filter, noun);
  }

  #unknown(view: View, exposed: string, filter: ToolFilter, noun: string): Fault {
    const uri = exposed.slice(0, 500);
    const advice = view.resources.adviceFor(exposed, (mount) => view.reaches(mount, filter));
    return new Fault("invalid_params", `no ${noun} is served at ${JSON.stringify(uri)}${advice}`, { data: { uri } });
  }

  /** Finds out whose a skill is. Throws if it turns out to be moved. */
  async #lookFor(set: MountSet, exposed: string, filter: ToolFilter): Promise<void> {
    const { view } = set;
    await view.whenLoaded();
    if (this.#spaces.of(view)?.locate(exposed)) return;
    const known = findResource(set, exposed);
    // A template may fit the skills of several servers.
    const isCertain = ({ name }: Target) =>
      name !== exposed || view.table("resources").routes.has(exposed) || serversOf(view, filter).length === 1;
    if (known && hasSkills(known.mount) && isCertain(known)) return;
    await this.#askAround(view, exposed, filter);
    if (this.#spaces.of(view)?.movedForms(exposed, (mount) => view.reaches(mount, filter)).length)
      throw this.#unknown(view, exposed, filter, "skill");
  }

  /** A server need not list its skills, so each is asked for one that is not known. All who have it are noted. */
  async #askAround(view: View, uri: string, filter: ToolFilter): Promise<void> {
    const { settings, clock, log } = view.runtime;
    const found = new Map<Mount, string>();
    const ask = async (mount: Mount) => {
      try {
        const instance = await mount.upstream.startForList();
        const result = await instance?.connection?.request(GET, Json.of({ uri }));
        if (result) found.set(mount, entryIn(result, uri).get("uri")?.string ?? "");
      } catch {
        // The error may quote the URI, which may hold a secret.
        log.debug({ server: mount.entry.name }, "the server did not give a skill that was looked for");
      }
    };
    if (uri.endsWith("/SKILL.md"))
      await withTimeout(Promise.all(serversOf(view, filter).map(ask)), settings.listTimeout, clock);
    // They are noted together, or a request in between would give the folder to the quickest.
    for (const [mount, own] of found) this.#spaces.learn(view, mount, own);
  }

  #presentEntry(view: View, { mount, name, exposed }: Target, result: Json, filter: ToolFilter): Outcome {
    let entry: Json;
    try {
      entry = entryIn(result, name);
    } catch (error) {
      const reason = mount.entry.mask.text(messageOf(error));
      return new Fault("upstream_failed", `${mount.entry.name}: its entry for the skill is malformed: ${reason}`);
    }
    const own = entry.get("uri")?.string ?? "";
    this.#spaces.learn(view, mount, own);
    if (exposed !== name)
      return result.with({ skill: moveSkill(entry, readMoved(exposed) ? movedUri(mount.id, own) : exposed) });
    // The files of a moved skill may lead elsewhere under their plain URIs.
    return view.resources.expose(mount.id, own) === own ? result : this.#unknown(view, exposed, filter, "skill");
  }
}
