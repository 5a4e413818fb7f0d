import type { Entry } from "../../config/entry.js";
import type { ServerLog } from "../../transports/server-log.js";
import type { DirectStart, NpxPrograms } from "../../transports/stdio/npx/programs.js";
import { folderId } from "../../util/paths.js";
import { type Relocate, relocated, type ServerFolders } from "./folders.js";

/** What one start makes of an entry: its secrets filled in, its folder made, and the program that its `npx` stands for. */
export class ServerLaunch {
  #folderId = "";
  /** Set if the server runs in a temporary folder, since its own could not be made. */
  #relocate: Relocate | undefined;
  /** Set if the entry has secrets from commands: the same with their values. */
  #withSecrets: Entry | undefined;
  #direct: DirectStart | undefined;

  constructor(
    private readonly owner: { readonly entry: Entry; readonly serverLog: ServerLog },
    private readonly parts: { readonly folders: ServerFolders; readonly npx: NpxPrograms | undefined },
    private readonly signal: AbortSignal,
  ) {}

  /** The entry as it is run. */
  get entry(): Entry {
    const entry = this.#withSecrets ?? this.owner.entry;
    const { launch } = entry;
    if (this.#direct) return { ...entry, launch: this.#direct.launch };
    return this.#relocate && launch.transport === "stdio"
      ? { ...entry, launch: relocated(launch, this.#relocate) }
      : entry;
  }

  /** The package whose program runs in place of `npx`. */
  get package(): string | undefined {
    return this.#direct?.label;
  }

  /** Whether the folder that the process works in has been replaced by another of the same name. */
  get lostItsFolder(): boolean {
    const { launch } = this.entry;
    return launch.transport === "stdio" && (folderId(launch.cwd) || this.#folderId) !== this.#folderId;
  }

  /** A path as the server knows it. */
  relocated(path: string): string {
    return this.#relocate?.(path) ?? path;
  }

  async fetchSecrets(limit: number): Promise<void> {
    const { entry } = this.owner;
    this.#withSecrets = await entry.secrets?.fill(entry, limit, this.signal);
  }

  /** The caller must `leave` once the process is gone. */
  enterFolder(warn: (message: string) => void): void {
    const { launch } = this.owner.entry;
    if (launch.transport !== "stdio") return;
    this.#relocate = this.parts.folders.enter(this, launch, warn);
    this.#folderId = folderId(this.relocated(launch.cwd));
  }

  /** Calls `connect`, which starts `this.entry`. If that fails for a program in place of `npx`, it is called again for `npx`. */
  async start<T>(connect: () => Promise<T>): Promise<T> {
    const { entry, serverLog } = this.owner;
    const { launch } = this.entry;
    const direct =
      launch.transport === "stdio" ? await this.parts.npx?.enter(this, entry, launch, serverLog) : undefined;
    this.signal.throwIfAborted();
    if (!direct) return connect();
    this.#direct = direct;
    try {
      const connection = await connect();
      direct.started();
      return connection;
    } catch {
      // If the server itself is at fault, the second start fails alike, and is reported.
      this.signal.throwIfAborted();
      this.#direct = undefined;
      const connection = await connect();
      direct.wasWrong();
      return connection;
    }
  }

  leave(): void {
    this.parts.folders.leave(this);
    this.parts.npx?.leave(this);
  }
}
