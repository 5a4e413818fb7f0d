import { existsSync } from "node:fs";
import type { Runtime } from "../../config/runtime.js";
import { discard } from "../../state/live-files.js";
import { load, store } from "../../state/store.js";
import type { CancelTimer } from "../../util/clock.js";
import { logFailure } from "../../util/log.js";
import { checker, listOf, number, open, text } from "../../util/schema.js";

const TOOL = open({ server: text, tool: text, at: number }, "server", "tool", "at");
/** Without `since`, a daemon has run with the history off. */
const checkFile = checker(open({ since: number, tools: listOf(TOOL) }, "tools"));

/** Beyond this, the tools that were called longest ago are forgotten, and what is known begins after their calls. */
const MAX_TOOLS = 10_000;
/** How soon a tool's first call is stored, and how soon a later one. */
const SAVE_MS = { first: 100, later: 60_000 };

/** When each tool was last called. It is kept apart from the records, which a busy day soon replaces. */
export class Usage {
  /** By server, and then by the server's own name for the tool. */
  readonly #servers = new Map<string, Map<string, number>>();
  #since = Date.now();
  /** The file is read when it is first needed, and not while the daemon starts. */
  #isLoaded = false;
  #saving: { when: keyof typeof SAVE_MS; cancel: CancelTimer } | undefined;

  constructor(
    private readonly file: string,
    private readonly runtime: Runtime,
  ) {}

  /** Every call since this date is known. */
  get since(): number {
    this.#load();
    return this.#since;
  }

  lastCalled(server: string, tool: string): number | undefined {
    this.#load();
    return this.#servers.get(server)?.get(tool);
  }

  note(server: string, tool: string): void {
    const isKnown = this.#servers.get(server)?.has(tool);
    // A copy: a slice would keep a whole catalog alive.
    this.#toolsOf(server).set(isKnown ? tool : structuredClone(tool), Date.now());
    this.#saveSoon(isKnown ? "later" : "first");
  }

  /** For a daemon that records nothing: from now on, the file no longer claims to know every call. */
  interrupt(): void {
    if (!existsSync(this.file)) return;
    this.#load();
    this.#store(undefined);
  }

  close(): void {
    if (this.#saving) this.#save();
    this.#saving?.cancel();
  }

  #toolsOf(server: string): Map<string, number> {
    let tools = this.#servers.get(server);
    if (!tools) this.#servers.set(structuredClone(server), (tools = new Map()));
    return tools;
  }

  /** A file that cannot be read is replaced, and what is known then begins with this daemon's start. */
  #load(): void {
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    try {
      const { since = Infinity, tools = [] } = load(this.file, checkFile) ?? {};
      if (since > this.#since) this.#saveSoon("first");
      else this.#since = since;
      for (const { server, tool, at } of tools)
        if (!this.#toolsOf(server).has(tool)) this.#toolsOf(server).set(tool, at);
    } catch {
      this.runtime.log.warn({ file: this.file }, "the dates of the tools' last calls cannot be read, and begin anew");
      this.#saveSoon("first");
    }
  }

  #saveSoon(when: keyof typeof SAVE_MS): void {
    // Such a daemon has nothing to add, and must not claim to know the calls since its start.
    if (!this.runtime.settings.history) return;
    if (this.#saving && (when === "later" || this.#saving.when === "first")) return;
    this.#saving?.cancel();
    this.#saving = { when, cancel: this.runtime.clock.after(SAVE_MS[when], () => this.#save()) };
  }

  #save(): void {
    this.#load();
    this.#saving?.cancel();
    this.#saving = undefined;
    const all = this.#all();
    const forgotten = all.length > MAX_TOOLS ? all.toSorted((a, b) => b.at - a.at).slice(MAX_TOOLS) : [];
    for (const { server, tool, at } of forgotten) {
      const tools = this.#toolsOf(server);
      if (tools.delete(tool) && !tools.size) this.#servers.delete(server);
      this.#since = Math.max(this.#since, at + 1);
    }
    if (!this.#store(this.#since)) this.#saveSoon("later");
  }

  #all() {
    return [...this.#servers].flatMap(([server, tools]) => [...tools].map(([tool, at]) => ({ server, tool, at })));
  }

  /** A file that cannot be brought up to date is removed, since the next daemon would take it to be complete. */
  #store(since: number | undefined): boolean {
    try {
      store(this.file, { since, tools: this.#all() }, false);
      return true;
    } catch (error) {
      logFailure(this.runtime.log, "the dates of the tools' last calls were not stored")(error);
      discard(this.file);
      return false;
    }
  }
}
