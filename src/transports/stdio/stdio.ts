import type { ChildProcess, ChildProcessWithoutNullStreams } from "node:child_process";
import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import type { Logger } from "pino";
import type { Command } from "../../config/entry.js";
import { findProgram } from "../../config/resolve/command.js";
import { type Settings, showLimit } from "../../config/settings.js";
import { type Bytes, bytesOf } from "../../protocol/json/bytes.js";
import type { Received } from "../../protocol/json/incoming.js";
import { salvageId } from "../../protocol/messages.js";
import { withTimeout } from "../../util/async.js";
import { systemClock } from "../../util/clock.js";
import { errnoOf, Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { type MemoryBudget, SMALL_MESSAGE, STALL_MS } from "../../util/memory-budget.js";
import { hasFreeDescriptors } from "../../util/os.js";
import { mergeVariables, SYSTEM } from "../../util/system.js";
import { hasTime } from "../../util/turns.js";
import { Intake } from "../intake.js";
import type { ServerLog } from "../server-log.js";
import { type OutgoingMessage, type Receiver, tooLarge, type Transport } from "../transport.js";
import type { Program } from "./containers.js";
import { Lines } from "./lines.js";
import { ignoringProject } from "./npx/preloaded.js";
import type { Runner } from "./processes.js";
import { StdinQueue } from "./stdin-queue.js";

/** How long a server has to exit by itself once its stdin is closed. */
const EXIT_GRACE_MS = 300;
/** The same for a server that has served a call, and may have work to save. */
const USED_EXIT_GRACE_MS = 2000;
/** After a pipe has closed, how long the exit may take. A crashing process closes its pipes first. */
const EXIT_CODE_MS = 1000;
/** After that, how long the last output may take. */
const LAST_OUTPUT_MS = 100;
/** After this many lines, other work gets a turn. */
const TURN_LINES = 512;
/** After this many lines that are no messages the reading rests, so that a flood of them cannot take a whole core. */
const FLOOD_LINES = 4096;
const FLOOD_REST_MS = 20;
/** A line that goes on this far past the limit will not end. */
const ENDLESS = 2 ** 30;
/** A spawn opens its record and four pipes. If only the last one fails, Node never closes the other three. */
const SPAWN_DESCRIPTORS = 9;

export const environmentOf = ({ launcher, env }: Command): Record<string, string> =>
  Object.fromEntries(
    Object.entries(mergeVariables([launcher, env])).flatMap(([name, value]) =>
      typeof value === "string" ? [[name, value]] : [],
    ),
  );

/** A child process, in a process group of its own, with one message a line. */
export class StdioTransport implements Transport {
  readonly kind = "stdio";
  /** A server may log replies to its own requests, whose ids count up from zero. Those must not pass for its replies. */
  readonly firstId = randomInt(1e6, 1e8);
  readonly pid: number | undefined;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #exited: Promise<unknown>;
  readonly #lines: Lines;
  readonly #intake: Intake;
  readonly #holds: (size: number) => void;
  readonly #logStart: number;
  readonly #stdin: StdinQueue;
  /** Why the current line is being dropped, unless it is for its length. */
  #dropReason: Fault | undefined;
  #linesInTurn = 0;
  #noise = 0;
  #exitGrace = EXIT_GRACE_MS;
  #closing?: Promise<void>;

  constructor(
    private readonly launch: Command,
    private readonly receiver: Receiver,
    private readonly serverLog: ServerLog,
    private readonly runner: Runner,
    budget: MemoryBudget,
    private readonly settings: Settings,
    log: Logger,
  ) {
    const { command, args, cwd } = launch;
    const program = { command, args, cwd, env: environmentOf(launch) };
    // In a sandbox it is not the spawn that would fail.
    if (launch.sandbox && !(existsSync(cwd) && findProgram(command, program.env.PATH ?? SYSTEM.defaultPath, cwd)))
      throw this.#spawnFault(Object.assign(new Error(command), { code: "ENOENT" }));
    const child = spawnWithPipes(runner, launch.ignoresProject ? ignoringProject(program) : program, log);
    child.on("error", (error) => receiver.lost(this.#spawnFault(error)));
    this.#child = child;
    this.#stdin = new StdinQueue(child.stdin);
    this.pid = child.pid;
    this.#logStart = serverLog.written;
    this.#lines = new Lines(settings.maxMessage, this.#onLine, this.#onOverlong, settings.maxDepth);
    this.#intake = new Intake(budget, settings);
    this.#holds = this.#intake.watch(child.stdout, (reason) => {
      this.#dropReason = reason;
      this.#lines.dropLine();
    });
    this.#exited = new Promise((resolve) => child.once("exit", resolve));
    if (this.pid) log.debug({ pid: this.pid, command }, "spawned a process");
    child.on("exit", (code, signal) => log.debug({ pid: this.pid, code, signal }, "a process exited"));
    const drained = new Promise((resolve) => child.once("close", resolve));
    const ending = (sign: string) => () =>
      void withTimeout(this.#exited, EXIT_CODE_MS)
        .then(() => withTimeout(drained, LAST_OUTPUT_MS))
        .then(() => this.#onEnd(sign));
    child.on("exit", ending("exited"));
    child.stdin.on("error", ending("closed its stdin"));
    child.stdout.on("end", ending("closed its stdout")).on("error", ending("broke its stdout"));
    child.stdout.on("data", (chunk: Buffer) => this.#onOutput(chunk));
    child.stderr.on("data", (chunk: Buffer) => this.#onStderr(chunk)).on("error", logFailure(log, "stderr broke"));
  }

  get isMute(): boolean {
    return !this.#child.stdout.readableDidRead;
  }

  get readingMs(): number {
    return this.#intake.readingMs;
  }

  send({ text, id, isCall, cancels }: OutgoingMessage): void {
    const { receiver, settings } = this;
    if (isCall) this.#exitGrace = USED_EXIT_GRACE_MS;
    const stdin = this.#stdin;
    if (cancels !== undefined) stdin.withdraw(cancels);
    const excess = stdin.size - settings.maxBacklog;
    // The budget holds back large calls sooner, so only small messages and answers can fill the queue.
    const isFull = excess > settings.maxBuffered / 2 + settings.maxRequest;
    // A cancellation or an answer still gets in line.
    if (isFull || (excess > 0 && id !== undefined && Math.min(stdin.stalledMs, this.readingMs) > STALL_MS)) {
      const reason = `the server is not reading its input, and ${showLimit(settings, "maxBacklog")} wait for it`;
      if (id !== undefined) receiver.undelivered(id, new Fault("limit_reached", reason));
    } else stdin.push(text, receiver.inFlight < 2, id);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#stop());
  }

  async #stop(): Promise<void> {
    const { pid } = this;
    const child = this.#child;
    this.#stdin.end();
    this.#holds(0);
    if (pid) {
      await withTimeout(this.#exited, this.#exitGrace);
      await this.runner.end(child);
    }
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
  }

  #onOutput(chunk: Buffer): void {
    if (this.#closing) return;
    const { stdout, exitCode, signalCode } = this.#child;
    // What a server that has exited left in the pipe must be read before its end is reported.
    const hasExited = (exitCode ?? signalCode) !== null;
    const rest = this.#lines.push(chunk, hasExited ? Infinity : TURN_LINES - this.#linesInTurn);
    this.#holds(hasExited ? 0 : this.#lines.held);
    if (this.#lines.length > this.settings.maxMessage + ENDLESS) this.receiver.lost(tooLarge(this.settings));
    if (!rest && (hasExited || stdout.isPaused() || this.#lines.length <= SMALL_MESSAGE || hasTime(systemClock)))
      return;
    // Node would read megabytes of one pipe before it turns to other work.
    stdout.pause();
    if (rest) stdout.unshift(rest);
    this.#linesInTurn = 0;
    if (this.#noise < FLOOD_LINES) return void setImmediate(() => stdout.resume());
    this.#noise = 0;
    setTimeout(() => stdout.resume(), FLOOD_REST_MS);
  }

  #onStderr(chunk: Buffer): void {
    this.serverLog.push(bytesOf(chunk));
    if (chunk.length < 32_768) return;
    this.#child.stderr.pause();
    setTimeout(() => this.#child.stderr.resume(), 1);
  }

  readonly #onLine = (line: Received): void => {
    this.#linesInTurn++;
    if (!this.receiver.receive(line)) this.#noise++;
  };

  readonly #onOverlong = (ends: Bytes): void => {
    const id = salvageId(ends);
    const fault = this.#dropReason ?? tooLarge(this.settings);
    this.#dropReason = undefined;
    if (id === undefined) this.receiver.lost(fault);
    else this.receiver.undelivered(id, fault);
  };

  #onEnd(sign: string): void {
    const { exitCode, signalCode } = this.#child;
    const how = signalCode ? `was ended by ${signalCode}` : exitCode === null ? sign : `exited with code ${exitCode}`;
    this.receiver.lost(
      new Fault("upstream_failed", `the server ${how}`, { stderr: this.serverLog.tail(this.#logStart) }),
    );
  }

  #spawnFault(error: Error): Fault {
    const { command, cwd } = this.launch;
    const reasons: Record<string, string> = {
      ENOENT: existsSync(cwd)
        ? `command not found: ${command}; install it, or give its full path`
        : `its folder ${cwd} does not exist`,
      EACCES: `${command} is not executable`,
    };
    return new Fault("upstream_failed", reasons[String(errnoOf(error))] ?? `cannot run ${command}: ${error.message}`);
  }
}

/** Throws if the daemon has no descriptors for the pipes. The caller must handle the child's `error` event. */
export function spawnWithPipes(runner: Runner, program: Program, log: Logger): ChildProcessWithoutNullStreams {
  const child = hasFreeDescriptors(SPAWN_DESCRIPTORS) ? runner.spawn(program) : undefined;
  if (child && hasPipes(child)) return child;
  child?.on("error", logFailure(log, "a spawn failed"));
  throw new Fault("upstream_failed", "cannot start a process: too many open files; raise the daemon's ulimit -n");
}

const hasPipes = (child: ChildProcess): child is ChildProcessWithoutNullStreams => Boolean(child.stdin);
