import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { type Mask, WORD } from "../../../config/secrets/mask.js";
import { discard } from "../../../state/live-files.js";
import { load, store, storedIn } from "../../../state/store.js";
import { logFailure } from "../../../util/log.js";
import { checker } from "../../../util/schema.js";
import { ANSWER, type Answer, type NpxProgram } from "./answer.js";

/** How many answers are kept, in memory and on disk. */
const KEPT = 1000;

/** The variables in which npm tells of itself, of folders and of the project. Others come from an `.npmrc`. */
const DESCRIPTIVE = new RegExp(
  "^(?:HOME|NODE|INIT_CWD|EDITOR|COLOR|npm_(?:command|(?:node_)?execpath|lifecycle_\\w+)" +
    "|npm_package_(?:json|name|version|(?:bin|engines)_.+)" +
    "|npm_config_(?:cache|(?:user|global)config|(?:local_|global_)?prefix|init_module|node_gyp|nodedir|cafile" +
    "|npm_version|user_agent|package|loglevel|noproxy|save_prefix))$",
);

/** Some registries take a token as a part of their path. */
const isPlainUrl = (value: string) =>
  /^https?:\/\/[\w.:-]+(?:\/|$)/.test(value) &&
  new URL(value).href
    .split(/[/_-]/)
    .slice(3)
    .every((part) => !part || WORD.test(part));

/** Whether none of the variables that npm sets for a program can be a secret. */
function arePublic(variables: NpxProgram["variables"]): boolean {
  const { npm_config_userconfig: userFile, npm_config_global_prefix: prefix } = variables;
  // Each release of npm may name further files of its own in these folders.
  const folders = [userFile && dirname(userFile), prefix];
  return Object.entries(variables).every(
    ([name, value]) =>
      DESCRIPTIVE.test(name) ||
      /^(?:true|\d{0,3})$/.test(value) ||
      folders.some((folder) => folder && value.startsWith(`${folder}/`)) ||
      (/^npm_config_\w*(?:registry|proxy)$/.test(name) && URL.canParse(value) && isPlainUrl(value)),
  );
}

const checkAnswer = checker(ANSWER);

/** npm's answers, in a folder beside the catalogs. One that cannot be read or written is simply asked for again. */
export class AnswerStore {
  readonly #answers = new Map<string, Answer>();

  constructor(
    private readonly folder: string,
    private readonly log: Logger,
  ) {}

  get(key: string): Answer | undefined {
    try {
      const answer = this.#answers.get(key) ?? load(this.#fileOf(key), checkAnswer);
      if (answer) this.remember(key, answer);
      return answer;
    } catch (error) {
      return logFailure(this.log, "a stored answer of npm was not read")(error);
    }
  }

  /** Keeps an answer until the daemon stops. */
  remember(key: string, answer: Answer): void {
    this.#answers.delete(key);
    this.#answers.set(key, answer);
    if (this.#answers.size > KEPT) this.#answers.delete(this.#answers.keys().next().value!);
  }

  /** Of an answer that may hold a secret, only the date is written. It never holds, so the next daemon asks npm's cache. */
  set(key: string, answer: Answer, mask: Mask): void {
    this.remember(key, answer);
    const whole = JSON.stringify(answer);
    const isSafe = arePublic(answer.program?.variables ?? {}) && mask.text(whole) === whole;
    const written: Answer = isSafe ? answer : { configs: [], paths: [], stamp: "", checkedAt: answer.checkedAt };
    try {
      store(this.#fileOf(key), written, false);
      this.#prune();
    } catch (error) {
      logFailure(this.log, "an answer of npm was not stored")(error);
    }
  }

  #fileOf(key: string): string {
    return join(this.folder, `${key}.json`);
  }

  /** Removes the older half once there are too many. */
  #prune(): void {
    const files = storedIn(this.folder);
    if (files.length <= KEPT) return;
    const dated = files.map((file) => ({ file, date: statSync(file).mtimeMs })).toSorted((a, b) => b.date - a.date);
    for (const { file } of dated.slice(KEPT / 2)) discard(file);
  }
}
