import { EventEmitter } from "node:events";
import { join, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Command, Entry } from "../../../config/entry.js";
import { isNpx } from "../../../config/resolve/command.js";
import type { Runtime } from "../../../config/runtime.js";
import { toBytes } from "../../../protocol/json/bytes.js";
import { withTimeout } from "../../../util/async.js";
import { isInFuture } from "../../../util/clock.js";
import { logFailure } from "../../../util/log.js";
import { entryLog, type ServerLog } from "../../server-log.js";
import { startTimeout } from "../../transport.js";
import type { Processes } from "../processes.js";
import { AnswerStore } from "./answer-store.js";
import { type Answer, answerOf, directLaunch, projectStamp, stillHolds } from "./answer.js";
import { ask, askWithoutUpdating, type Attempt, NpxFault } from "./ask.js";
import { Copies } from "./copies.js";
import { keyOf, type Question, questionOf } from "./question.js";
import { isUnpinned } from "./request.js";

/** How long a start waits for the registry while it has a program to run. The check then goes on in the background. */
const CHECK_WAIT_MS = 10_000;

/** An `npx` server's own program, for one start of it. */
export interface DirectStart {
  launch: Command;
  /** Its package, as `name@version`. */
  label: string;
  /** The server has started, so the registry may be asked in the background if that is due. */
  started(): void;
  /** The server has started by `npx` after it failed to start this way, so starts go through `npx` until the next check. */
  wasWrong(): void;
}

/** How an asking ends. `undefined`: it has failed in a way that `npx` itself may not. */
type Outcome = Answer | NpxFault | undefined;

/** A start of an entry that needs an answer. */
interface Asker {
  key: string;
  question: Question;
  entry: Entry;
  serverLog: ServerLog;
}

/** npm is at work for a key. */
interface Asking {
  question: Question;
  outcome: Promise<Outcome>;
  /** Set if it is only a check of an answer that held: ends it. */
  check: AbortController | undefined;
}

const isInNpxCache = (outcome: Outcome) =>
  !(outcome instanceof NpxFault) && outcome?.program?.file.split(sep).includes("_npx");

/** Knows the programs that `npx` would run, so that servers start without it. `updated`: some key has another one. */
export class NpxPrograms extends EventEmitter<{ updated: [] }> {
  readonly #answers: AnswerStore;
  readonly #copies: Copies;
  readonly #asking = new Map<string, Asking>();
  /** The keys whose answers a user wants checked before they are used again. */
  readonly #doubted = new Set<string>();
  /** By server: the package that it runs from. */
  readonly #running = new Map<object, string>();
  /** Kept for one turn of the event loop, in which a refresh asks for those of every session. */
  readonly #keys = new Map<string, string | undefined>();
  readonly #closing = new AbortController();

  constructor(
    private readonly processes: Pick<Processes, "spawn" | "end" | "leftoversEnded">,
    private readonly runtime: Runtime,
  ) {
    super();
    this.#answers = new AnswerStore(join(runtime.settings.folders.cache, "npx"), runtime.log);
    this.#copies = new Copies(join(runtime.settings.folders.state, "npx-copies.json"), runtime.log);
  }

  /** The package that an entry's next start would run, as far as is known without npm. */
  labelOf(entry: Entry): string | undefined {
    return this.#stored(entry)?.program?.label;
  }

  /** Has the entry's next start ask the registry first. Returns false if its program is not known. */
  doubt(entry: Entry): boolean {
    const answer = this.#stored(entry);
    if (answer) this.#doubted.add(this.#keyOf(entry)!);
    return answer?.program !== undefined;
  }

  /**
   * Resolves to `undefined` if the command must run as it is. `launch` is the entry's, with its secrets filled in.
   * Rejects if `npx` has failed. The caller must `leave` once its process is gone.
   */
  async enter(server: object, entry: Entry, launch: Command, serverLog: ServerLog): Promise<DirectStart | undefined> {
    const question = questionOf(launch);
    const key = question && this.#keyOf(entry);
    if (!key) return undefined;
    const asker = { key, question, entry, serverLog };
    const answer = await this.#answer(asker);
    if (answer instanceof NpxFault) throw answer;
    if (!answer?.program) return undefined;
    const { file, label } = answer.program;
    this.#running.set(server, question.request.spec);
    entryLog(this.runtime.log, entry).debug({ command: file, package: label }, "starting without npx");
    return {
      launch: directLaunch(launch, answer.program, question),
      label,
      started: () => this.#checkIfDue(asker),
      wasWrong: () => this.#answers.remember(key, { ...answer, program: undefined, checkedAt: Date.now() }),
    };
  }

  leave(server: object): void {
    this.#running.delete(server);
  }

  /** Resolves once every npm has ended. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#asking.values()].map(({ outcome }) => outcome));
  }

  /** It goes by the entry as it is resolved, in which a secret from a command is a placeholder. */
  #keyOf({ key, launch }: Entry): string | undefined {
    if (launch.transport !== "stdio" || !isNpx(launch.command)) return undefined;
    const id = key + JSON.stringify(launch.launcher);
    if (!this.#keys.size) setImmediate(() => this.#keys.clear());
    if (!this.#keys.has(id)) {
      const question = questionOf(launch);
      this.#keys.set(id, question && keyOf(question));
    }
    return this.#keys.get(id);
  }

  #stored(entry: Entry): Answer | undefined {
    const key = this.#keyOf(entry);
    return key === undefined ? undefined : this.#answers.get(key);
  }

  #isOld({ checkedAt }: Answer): boolean {
    return isInFuture(checkedAt) || Date.now() - checkedAt >= this.runtime.settings.catalogAge;
  }

  #checkIfDue(asker: Asker): void {
    const known = this.#answers.get(asker.key);
    if (known && this.#isOld(known) && isUnpinned(asker.question.request)) void this.#checkOnce(asker, known);
  }

  async #answer(asker: Asker): Promise<Outcome> {
    const { key, question } = asker;
    const known = this.#answers.get(key);
    if (known && stillHolds(known, question)) return this.#checkedIfWanted(asker, known);
    const underWay = this.#asking.get(key);
    // A check needs the registry, and this start may not.
    if (underWay?.check) {
      await this.#awaitCheck(asker, underWay.outcome);
      underWay.check.abort();
      await underWay.outcome;
      return this.#answer(asker);
    }
    // Another start's answer or failure may be for other values of the variables that an `.npmrc` names.
    if (underWay) {
      const outcome = await underWay.outcome;
      const failsAlike = outcome instanceof NpxFault && isDeepStrictEqual(underWay.question.env, question.env);
      if (!failsAlike) return outcome && this.#answer(asker);
      asker.serverLog.push(toBytes(`${outcome.details.stderr ?? ""}\n`));
      return outcome;
    }
    const found = await this.#askOnce(asker, () => this.#find(asker, known));
    return found instanceof NpxFault ? found : found && this.#checkedIfWanted(asker, found);
  }

  /** Waits a while for the registry if a user wants that, or if it is time to try for a program again. */
  async #checkedIfWanted(asker: Asker, known: Answer): Promise<Answer> {
    const { key, question } = asker;
    if (!this.#doubted.has(key) && (known.program || !this.#isOld(known))) return known;
    const checked = await this.#awaitCheck(asker, this.#checkOnce(asker, known));
    this.#doubted.delete(key);
    return checked && !(checked instanceof NpxFault) && stillHolds(checked, question) ? checked : known;
  }

  #awaitCheck({ entry }: Asker, checking: Promise<Outcome>): Promise<Outcome> {
    const { settings, clock } = this.runtime;
    return withTimeout(checking, Math.min(CHECK_WAIT_MS, startTimeout(entry, settings) / 2), clock);
  }

  #checkOnce(asker: Asker, known: Answer): Promise<Outcome> {
    const check = new AbortController();
    return this.#askOnce(asker, () => this.#check(asker, known, check.signal), check);
  }

  /** Joins the asking that is under way for the key, or begins it. Never rejects. */
  #askOnce({ key, question, entry }: Asker, begin: () => Promise<Answer>, check?: AbortController): Promise<Outcome> {
    const underWay = this.#asking.get(key);
    if (underWay) return underWay.outcome;
    const outcome = begin()
      .catch((error: unknown) => {
        logFailure(entryLog(this.runtime.log, entry), "npm did not say what npx would run")(error);
        return error instanceof NpxFault ? error : undefined;
      })
      .finally(() => this.#asking.delete(key));
    this.#asking.set(key, { question, outcome, check });
    return outcome;
  }

  /** There is no answer that holds. If there was one, npm's cache has the package, so the network is not needed. */
  async #find(asker: Asker, outdated: Answer | undefined): Promise<Answer> {
    const { spec } = asker.question.request;
    const how = () => ([...this.#running.values()].includes(spec) ? askWithoutUpdating : ask);
    const earlier = [...this.#asking.values()].filter(
      ({ check, question }) => !check && question.request.spec === spec,
    );
    const online = async () => {
      await this.#awaitInstall(asker, earlier);
      return this.#attempt(asker, how(), {}, Date.now());
    };
    if (!outdated) return online();
    const quiet = { ...asker, serverLog: undefined };
    return this.#attempt(quiet, how(), { npm_config_offline: "true" }, outdated.checkedAt).catch(online);
  }

  /** npm 10 fails if it installs one package twice at once. The start keeps half of its time. */
  async #awaitInstall({ entry }: Asker, earlier: Asking[]): Promise<void> {
    const { settings, clock } = this.runtime;
    const installed = async () => {
      for (const { outcome } of earlier) if (isInNpxCache(await outcome)) return;
    };
    await withTimeout(installed(), startTimeout(entry, settings) / 2, clock);
  }

  /** Asks the registry about an answer that holds. If that fails, the answer stays for another `--catalog-age`. */
  async #check(asker: Asker, known: Answer, ended: AbortSignal): Promise<Answer> {
    try {
      return await this.#attempt(asker, askWithoutUpdating, { npm_config_fetch_retries: "0" }, Date.now(), ended);
    } catch (error) {
      this.#answers.remember(asker.key, { ...known, checkedAt: Date.now() });
      throw error;
    }
  }

  async #attempt(
    { key, question, entry, serverLog }: Omit<Asker, "serverLog"> & Pick<Attempt, "serverLog">,
    how: typeof askWithoutUpdating,
    settings: Attempt["settings"],
    checkedAt: number,
    ...ends: AbortSignal[]
  ): Promise<Answer> {
    const { processes, runtime } = this;
    const late = new AbortController();
    const cancel = runtime.clock.after(startTimeout(entry, runtime.settings), () => late.abort());
    const signal = AbortSignal.any([late.signal, this.#closing.signal, ...ends]);
    const log = entryLog(runtime.log, entry);
    try {
      await processes.leftoversEnded(undefined);
      const project = projectStamp(question);
      const report = await how({ question, settings, runner: processes, serverLog, signal, log });
      const answer = answerOf(report && this.#copies.first(report, question.request), question, project, checkedAt);
      const before = this.#answers.get(key)?.program?.label;
      this.#answers.set(key, answer, entry.mask);
      log.debug({ command: answer.program?.file, package: answer.program?.label }, "asked npm what npx would run");
      if (answer.program?.label !== before) this.emit("updated");
      return answer;
    } finally {
      cancel();
    }
  }
}
