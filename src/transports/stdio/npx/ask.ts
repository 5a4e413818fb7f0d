// Runs npm to find out what `npx` would start.
import { once } from "node:events";
import { join } from "node:path";
import type { Logger } from "pino";
import { bytesOf } from "../../../protocol/json/bytes.js";
import { Fault } from "../../../util/fault.js";
import { checker, listOf, mapOf, open, text } from "../../../util/schema.js";
import type { ServerLog } from "../../server-log.js";
import type { Program } from "../containers.js";
import type { Runner } from "../processes.js";
import { spawnWithPipes } from "../stdio.js";
import { type Report, reporting } from "./preloaded.js";
import type { Question } from "./question.js";
import { isUnpinned, type NpxRequest, wordsOf } from "./request.js";

/** `npm pack` lists every file of a package. */
const MAX_OUTPUT = 32 * 1024 * 1024;

const checkReport = checker(
  open({ shell: text, args: listOf(text), cwd: text, variables: mapOf(text) }, "shell", "args", "cwd", "variables"),
);
const checkPacked = checker(open({ name: text, version: text }, "name", "version"));

/** `npx` has failed short of starting a program, and would do so again if it were run as the server. */
export class NpxFault extends Fault {
  constructor(code: number, stderr: string | undefined) {
    super("upstream_failed", `npx exited with code ${code} before it started the server`, { stderr });
  }
}

/** One attempt to answer a question. */
export interface Attempt {
  question: Question;
  /** Further variables for npm. */
  settings: Program["env"];
  runner: Runner;
  /** It gets npm's warnings and errors. */
  serverLog: ServerLog | undefined;
  signal: AbortSignal;
  log: Logger;
}

/** Resolves to the program's stdout. Rejects if it fails or the signal aborts. Either way it leaves no process. */
async function run(program: Program, { question, runner, serverLog, signal, log }: Attempt): Promise<string> {
  signal.throwIfAborted();
  const logStart = serverLog?.written;
  const child = spawnWithPipes(runner, program, log);
  let output = "";
  try {
    child.stdout.setEncoding("utf8").on("data", (more: string) => output.length < MAX_OUTPUT && (output += more));
    child.stderr.on("data", (chunk: Buffer) => serverLog?.push(bytesOf(chunk)));
    child.stdin.destroy();
    const [code] = await once(child, "close", { signal });
    if (code && program.command === question.npx) throw new NpxFault(code, serverLog?.tail(logStart));
    if (code !== 0) throw new Fault("upstream_failed", `npm exited with code ${code}`);
    return output;
  } finally {
    await runner.end(child);
    for (const stream of [child.stdout, child.stderr]) stream.destroy();
  }
}

/**
 * Has `npx` do all that it does short of starting the program, so it may install or update a package. Resolves to
 * `undefined` if this release of npm starts its programs in a way that is not known.
 */
export async function ask(
  attempt: Attempt,
  request: NpxRequest = attempt.question.request,
): Promise<Report | undefined> {
  const { npx, folder, env } = attempt.question;
  const program = { command: npx, args: wordsOf(request), cwd: folder, env: { ...env, ...attempt.settings } };
  const last = (await run(reporting(program), attempt)).trimEnd().split("\n").at(-1);
  return last ? checkReport(JSON.parse(last)) : undefined;
}

/** The `name@version` that the registry has for the request now. `npm pack` picks it as `npx` does, and runs none of its code. */
async function exactSpec(attempt: Attempt): Promise<string> {
  const { request, npm, node, folder, env } = attempt.question;
  const flags = ["--dry-run", "--json", "--ignore-scripts", ...request.options];
  const args = [join(npm, "bin", "npm-cli.js"), "pack", ...flags, "--", request.spec];
  const output = await run({ command: node, args, cwd: folder, env: { ...env, ...attempt.settings } }, attempt);
  const { name, version } = checkPacked(Object.values(JSON.parse(output))[0]);
  return `${name}@${version}`;
}

/**
 * Like `ask`, but changes no installed package. `npx` would update one in place, under the servers that run from it. So
 * a newer one is asked for by its exact version, for which npm has a folder of its own.
 */
export async function askWithoutUpdating(attempt: Attempt): Promise<Report | undefined> {
  const { request } = attempt.question;
  if (!isUnpinned(request)) return ask(attempt);
  const refusing = { ...attempt, settings: { ...attempt.settings, npm_config_yes: "false" }, serverLog: undefined };
  try {
    const report = await ask(refusing, { ...request, yes: false });
    return report && request.yes ? { ...report, variables: { ...report.variables, npm_config_yes: "true" } } : report;
  } catch {
    // npm has refused to install. Any other failure comes again, and is then reported.
    return ask(attempt, { ...request, spec: await exactSpec(attempt) });
  }
}
