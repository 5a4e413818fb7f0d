import type { ChildProcess } from "node:child_process";
import { setMaxListeners } from "node:events";
import { closeSync, openSync } from "node:fs";
import { utimes } from "node:fs/promises";
import spawn from "cross-spawn";
import type { Logger } from "pino";
import type { Command } from "../../config/entry.js";
import { discard, writeLive } from "../../state/live-files.js";
import { extend, store } from "../../state/store.js";
import { deferred } from "../../util/async.js";
import { every, systemClock } from "../../util/clock.js";
import { messageOf } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { lazy } from "../../util/lazy.js";
import { logFailure } from "../../util/log.js";
import { bootedAt, endTree, killTrees, ownIdentity, processStartTime, sinceBoot } from "../../util/os.js";
import { SYSTEM } from "../../util/system.js";
import { type Container, engineOf, labelled, type Program, removeContainer, runsContainer } from "./containers.js";
import { withoutSecrets } from "./engine-command.js";
import { endLeftovers, HEARTBEAT_MS, type ProcessRecord, recordsFolder } from "./records.js";
import type { Gateway } from "./sandbox/sandboxes.js";
import { removeTraces, type Traces } from "./sandbox/traces.js";

/** How many records an engine keeps of starts whose `run` exited by itself. Each retry while it is down adds one. */
const MAX_EXITED_RECORDS = 8;

export const loadSandboxes = lazy(() => import("./sandbox/sandboxes.js"));

/** Starts and ends the process of one entry. `spawn` throws if the entry's sandbox cannot be enforced. */
export interface Runner {
  spawn(program: Program): ChildProcess;
  end(child: ChildProcess): Promise<void>;
}

interface Start {
  /** Its record, if one could be written. */
  file: string | undefined;
  bootedAt: number;
  container: Container | undefined;
  sandbox: Traces | undefined;
}

/** The servers' processes, each in a group of its own, and recorded so that a later daemon can end what is left. */
export class Processes {
  readonly #live = new Map<ChildProcess, Start>();
  /** How many such records each engine has left since it last answered. */
  readonly #exitedRecords = new Map<string, number>();
  readonly #groupsEnded = deferred();
  readonly #containersRemoved = deferred();
  readonly #closing = new AbortController();
  readonly #stopHeartbeat = every(systemClock, HEARTBEAT_MS, () => {
    const now = sinceBoot();
    for (const { file, bootedAt: booted } of this.#live.values()) {
      const time = new Date(booted + now);
      if (file) utimes(file, time, time).catch(logFailure(this.log, "a heartbeat failed"));
    }
  });

  constructor(
    private readonly state: string,
    private readonly log: Logger,
    private readonly gateway: Gateway,
  ) {}

  get count(): number {
    return this.#live.size;
  }

  /** The runner of a command. Only one with a sandbox loads the code for that. */
  async runnerOf(launch: Command): Promise<Runner> {
    const { sandbox } = launch;
    const end = (child: ChildProcess) => this.end(child);
    if (!sandbox) return { spawn: (program) => this.spawn(program, undefined, launch.fetched), end };
    const sandboxes = new (await loadSandboxes()).Sandboxes(this.gateway);
    return {
      spawn: (program) => {
        const { host, traces } = sandboxes.prepare(program, launch, sandbox, this.#traces());
        return this.spawn(host, traces);
      },
      end,
    };
  }

  /**
   * Starts a program, recorded or not. A child that has a pid counts until it is given to `end`. Its container is left out
   * of the record if the way to the engine holds one of the `secrets`.
   */
  spawn(program: Program, sandbox?: Traces, secrets: string[] = []): ChildProcess {
    const id = randomId(12);
    const { command, cwd, env } = program;
    const { args, container } = labelled(program, id) ?? { args: program.args };
    const booted = bootedAt();
    const engine = container && withoutSecrets(container);
    const way = JSON.stringify([engine?.args, Object.values(engine?.env ?? {})]);
    const record: ProcessRecord = {
      daemon: ownIdentity(),
      bootedAt: booted,
      container: secrets.some((secret) => way.includes(secret)) ? undefined : engine,
      sandbox,
    };
    const write = () => writeLive(recordsFolder(this.state), `${id}.json`, (path) => store(path, record, false));
    const file = this.#recording(write);
    const held = file && SYSTEM.hasGroups ? this.#recording(() => openSync(file, "r")) : undefined;
    let child: ChildProcess | undefined;
    try {
      const stdio = ["pipe" as const, "pipe" as const, "pipe" as const, ...(held === undefined ? [] : [held])];
      child = spawn(command, args, { cwd, env, stdio, detached: SYSTEM.hasGroups, windowsHide: true });
    } finally {
      if (held !== undefined) closeSync(held);
      if (file && !child?.pid) discard(file);
      if (sandbox && !child?.pid) removeTraces(sandbox, this.#traces());
    }
    const { pid } = child;
    if (pid) this.#live.set(child, { file, bootedAt: booted, container, sandbox });
    if (pid && file) this.#recording(() => extend(file, { ...record, pid, birth: processStartTime(pid) }));
    return child;
  }

  /** Ends a child with its group and its container. Never rejects. A container that stays keeps its record. */
  async end(child: ChildProcess): Promise<void> {
    const { file, container, sandbox } = this.#live.get(child) ?? {};
    const hasExited = child.exitCode !== null;
    try {
      await endTree(child);
      if (container) {
        await removeContainer(container);
        this.#exitedRecords.delete(engineOf(withoutSecrets(container)));
      }
      if (file) discard(file);
    } catch (error) {
      this.log.warn({ label: container?.label, error: messageOf(error) }, "a server may have been left running");
      if (file && container && hasExited) this.#limitRecords(file, container);
    } finally {
      this.#live.delete(child);
      if (sandbox) removeTraces(sandbox, this.#traces());
    }
  }

  /** Resolves once an earlier daemon's processes have ended. Its containers are then removed in the background. */
  async endLeftovers(): Promise<void> {
    const { signal } = this.#closing;
    setMaxListeners(0, signal);
    let containers: Promise<unknown> = Promise.resolve();
    try {
      const leftovers = endLeftovers(this.state, (problem) => this.log.warn(problem), signal);
      containers = leftovers.containers;
      const servers = await leftovers.processes;
      if (servers) this.log.warn({ servers }, "ended the servers that an earlier daemon left");
    } finally {
      this.#groupsEnded.resolve();
      void containers.then(this.#containersRemoved.resolve);
    }
  }

  /** Resolves once no leftover can hold a port, a file or a name that this server needs. Only a container waits for an engine. */
  leftoversEnded(program: Pick<Program, "command" | "args"> | undefined): Promise<void> {
    return (program && runsContainer(program) ? this.#containersRemoved : this.#groupsEnded).promise;
  }

  /** Ends whatever still runs, at once. Containers are left to the next daemon, or to `patchbay stop`. */
  close(): void {
    this.#stopHeartbeat();
    this.#closing.abort();
    killTrees([...this.#live.keys()]);
    for (const traces of this.#traces()) removeTraces(traces);
  }

  #traces(): Traces[] {
    return [...this.#live.values()].flatMap(({ sandbox }) => sandbox ?? []);
  }

  /** The first records stay, since their containers may have run when the engine failed. */
  #limitRecords(file: string, container: Container): void {
    const engine = engineOf(withoutSecrets(container));
    const kept = this.#exitedRecords.get(engine) ?? 0;
    if (kept < MAX_EXITED_RECORDS) this.#exitedRecords.set(engine, kept + 1);
    else discard(file);
  }

  #recording<T>(step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.log.warn(`cannot record a server's process: ${messageOf(error)}`);
      return undefined;
    }
  }
}
