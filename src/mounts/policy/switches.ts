import { join } from "node:path";
import { load, store } from "../../state/store.js";
import type { Fix } from "../../util/fault.js";
import { isWithin } from "../../util/paths.js";
import { checker, flag, listOf, open, text, type Valid } from "../../util/schema.js";

/** What is switched off: a server by its name, or one tool of it by the server's own name for it. */
export const OFF = listOf(open({ server: text, tool: text }, "server"));
export type Off = Valid<typeof OFF>;

/** The switches of a project. They also hold in the folders below it, unless it stands `alone`. */
const PROJECT = open({ folder: text, alone: flag, off: OFF }, "folder", "off");
type Project = Valid<typeof PROJECT>;

const checkFile = checker(open({ off: OFF, workspaces: listOf(PROJECT) }, "off"));

/** Past this many workspaces, what holds in each is worked out anew. */
const MAX_REMEMBERED = 10_000;

export const isOff = (off: Off, server: string, tool?: string): boolean =>
  off.some((each) => each.server === server && each.tool === tool);

export const covers = ({ folder, alone }: Omit<Project, "off">, workspace: string | undefined): boolean =>
  workspace !== undefined && (alone ? folder === workspace : isWithin(folder, workspace));

/** A session, or the gateway itself, as far as switches go. */
export interface Switched {
  readonly sessionId: string | undefined;
  readonly config: { readonly workspace: string | undefined; readonly off: Off };
  /** A folder whose own switches are left out. */
  readonly except?: string;
}

/** The switches that outlast sessions: those for everyone, and those for a workspace. */
export class Switches {
  #off: Off;
  #projects: Project[];
  readonly #byWorkspace = new Map<string, Off>();
  readonly #file: string;

  constructor(state: string) {
    this.#file = join(state, "switches.json");
    const stored = load(this.#file, checkFile);
    this.#off = stored?.off ?? [];
    this.#projects = stored?.workspaces ?? [];
  }

  /** The switches for everyone. */
  get off(): Off {
    return this.#off;
  }

  /** The switches that were set for exactly this folder. */
  ownOf(folder: string): Off {
    return this.#projects.find((project) => project.folder === folder)?.off ?? [];
  }

  /** All that hold for every session of a workspace, those for everyone included. Every call asks this. */
  offIn(workspace: string | undefined): Off {
    if (workspace === undefined || !this.#projects.length) return this.#off;
    let off = this.#byWorkspace.get(workspace);
    if (!off) {
      if (this.#byWorkspace.size >= MAX_REMEMBERED) this.#byWorkspace.clear();
      off = [...this.#off, ...this.#covering(workspace).flatMap((project) => project.off)];
      this.#byWorkspace.set(workspace, off);
    }
    return off;
  }

  /**
   * The command that removes the widest switch on a server, or on a tool by any of its `names`. A narrower one cannot be
   * removed before it. Returns nothing if there is no such switch.
   */
  fixFor({ config, sessionId, except }: Switched, server: string, ...names: string[]): Fix | undefined {
    const projects = this.#covering(config.workspace).filter(({ folder }) => folder !== except);
    const scopes: { off: Off; flags: string[]; session?: string | undefined }[] = [
      { off: this.#off, flags: [] },
      ...projects.map(({ folder, off }) => ({ off, flags: ["--workspace", folder] })),
      { off: config.off, flags: [], session: sessionId },
    ];
    const holds = (off: Off) => (names.length ? names.some((name) => isOff(off, server, name)) : isOff(off, server));
    const found = scopes.find(({ off }) => holds(off));
    return found && { args: ["enable", server, ...names.slice(0, 1), ...found.flags], session: found.session };
  }

  set(off: Off): void {
    this.#save(off, this.#projects);
  }

  setFor(project: Project): void {
    const others = this.#projects.filter(({ folder }) => folder !== project.folder);
    this.#save(this.#off, project.off.length ? [...others, project] : others);
  }

  /** Outermost first. */
  #covering(workspace: string | undefined): Project[] {
    return this.#projects
      .filter((project) => covers(project, workspace))
      .toSorted((a, b) => a.folder.length - b.folder.length);
  }

  /** A workspace's switches are kept out of `off`, where an earlier release would take them to be for everyone. */
  #save(off: Off, projects: Project[]): void {
    store(this.#file, { off, workspaces: projects.length ? projects : undefined });
    this.#off = off;
    this.#projects = projects;
    this.#byWorkspace.clear();
  }
}
