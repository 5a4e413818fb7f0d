import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { unnamedFolder } from "../../config/trust/named-folders.js";
import { findWorkspace, nearestWith } from "../../config/workspace.js";
import { Json } from "../../protocol/json/json.js";
import { isFolder, isWithin, resolvedPath } from "../../util/paths.js";
import type { RestrictedToken } from "../policy/token.js";
import type { MountConfig, SessionRecord } from "./files.js";
import type { MountOwner, MountSet } from "./mount-set.js";

/** The real path that a root names, if it is a file URL. The path need not exist. */
function pathOfRoot(root: Json | undefined): string | undefined {
  try {
    return resolvedPath(fileURLToPath(root?.get("uri")?.string ?? ""));
  } catch {
    // It is no file URL.
    return undefined;
  }
}

/** A path whose top folder is not on this machine is the client's own, and opens nothing here. */
const isForeign = (path: string) => {
  const existing = nearestWith(path, ".");
  return !existing || (existing !== path && dirname(existing) === existing);
};

/** Sets a member, and drops those that a server might read in its place. */
const withOnly = (object: Json, key: string, value: Json) =>
  object
    .map((old, name) => (name !== key && name.toUpperCase() === key.toUpperCase() ? undefined : old))
    .with({ [key]: value });

/** A server may read these otherwise than the URL parser does, and so reach another folder than the one checked. */
const isAmbiguous = (uri: string) =>
  !/^[a-z][\w+.-]+:/.test(uri) || /(?:^|[/\\])(?:\.|%2e){2}(?:[/\\]|$)|^file:.*[?#]/i.test(uri);

/** A `roots/list` result with only real paths inside `workspace`, or else that folder itself. */
function confineRoots(result: Json, workspace: string): Json {
  const kept = (result.get("roots")?.items ?? []).flatMap((root) => {
    const path = pathOfRoot(root);
    const isInside = path !== undefined && isWithin(workspace, path);
    return isInside ? [withOnly(root, "uri", Json.of(pathToFileURL(path).href))] : [];
  });
  return withOnly(result, "roots", kept.length ? Json.array(kept) : Json.of([{ uri: pathToFileURL(workspace).href }]));
}

/**
 * Leaves out of a `roots/list` result the folders that `admits` refuses. If none is left the workspace takes their
 * place, since a server with no roots falls back on its arguments, which may be far wider.
 */
function limitRoots(
  result: Json,
  workspace: string | undefined,
  admits: (path: string) => boolean,
): { result: Json; refused: string[] } {
  const refused: string[] = [];
  const given = result.get("roots")?.items ?? [];
  const kept = given.flatMap((root) => {
    const uri = root.get("uri")?.string ?? "";
    const path = pathOfRoot(root);
    if (
      path !== undefined &&
      !isForeign(path) &&
      !admits(path) &&
      !(workspace !== undefined && isWithin(workspace, path))
    ) {
      // No admin can name a folder that is not there.
      if (existsSync(path)) refused.push(path);
      return [];
    }
    if (!isAmbiguous(uri) && (path !== undefined || !/^file:/i.test(uri)))
      return [withOnly(root, "uri", root.get("uri")!)];
    return path === undefined ? [] : [withOnly(root, "uri", Json.of(pathToFileURL(path).href))];
  });
  const usesWorkspace = given.length > 0 && !kept.length && workspace !== undefined;
  const roots = usesWorkspace ? Json.of([{ uri: pathToFileURL(workspace).href }]) : Json.array(kept);
  return { result: withOnly(result, "roots", roots), refused };
}

export type Place = Pick<MountConfig, "workspace" | "refusedRoots">;

/** The session, as its roots see it. */
interface RootedSession {
  readonly kind: SessionRecord["kind"];
  readonly state: MountOwner["state"];
  readonly config: Place;
  readonly token: RestrictedToken | undefined;
  readonly mountSet: MountSet;
  locate(workspace: string | undefined): void;
  place(change: Place): void;
}

/** What becomes of a session's roots. A client with only the agent token gets the folders that an admin has named. */
export class SessionRoots {
  #isProvisional = false;

  constructor(
    private readonly session: RootedSession,
    private readonly admits: (folder: string) => boolean,
  ) {}

  /** Lets the session go on without the root that it waits for. `locateBy` may still give it that workspace. */
  stopWaiting(): void {
    this.#isProvisional = true;
    this.session.locate(undefined);
  }

  /** Fixes the session's workspace by a client's first root, unless it is fixed already. */
  locateBy(root: Json | undefined, isAdmin: boolean): void {
    const { session } = this;
    const isOpen = session.state === "locating" || (this.#isProvisional && session.state !== "ended");
    const path = pathOfRoot(root);
    const workspace = path !== undefined && isFolder(path) ? findWorkspace(path) : undefined;
    this.#isProvisional = false;
    if (workspace === undefined || !isOpen) session.locate(undefined);
    else if (isAdmin || this.admits(workspace)) session.place({ workspace });
    else session.place({ workspace: undefined, refusedRoots: [workspace] });
  }

  /** Returns a `roots/list` result as servers may get it. The status tool names the roots that were left out. */
  limit(given: Json): Json {
    const { session } = this;
    if (session.token?.workspace !== undefined) return confineRoots(given, session.token.workspace);
    const { workspace, refusedRoots = [] } = session.config;
    const { result, refused } = limitRoots(given, workspace, this.admits);
    if (refused.join("\0") === refusedRoots.join("\0")) return result;
    // With no workspace to give in their place, a server would go on with the folders of its arguments.
    if (workspace === undefined && refused[0]) session.mountSet.cancelCalls(unnamedFolder(refused[0]).message);
    session.place({ workspace, refusedRoots: refused });
    return result;
  }

  /** An admin has named a folder, which may be one of the roots that were refused. */
  retry(): void {
    const { session } = this;
    const { workspace, refusedRoots: old = [] } = session.config;
    const refusedRoots = old.filter((path) => !this.admits(path));
    if (refusedRoots.length === old.length) return;
    // A `shared` session is found by its workspace, and so cannot gain one.
    const takesRoot =
      workspace === undefined && session.kind !== "shared" && refusedRoots[0] !== old[0] && isFolder(old[0]!);
    session.place({ workspace: takesRoot ? findWorkspace(old[0]!) : workspace, refusedRoots });
    session.mountSet.rootsChanged();
  }
}
