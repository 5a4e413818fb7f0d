import { type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { VERSION_HEADER } from "../../protocol/daemon-headers.js";
import { Json } from "../../protocol/json/json.js";
import { clearDeadClaims, type JudgedClaim, ownsAddress } from "../../state/claims.js";
import { findDaemon, isHeldByOther, lapsesAfterReboot } from "../../state/lock.js";
import { findToken } from "../../state/tokens.js";
import { Fault, messageOf } from "../../util/fault.js";
import { isNewer } from "../../util/semver.js";
import { VERSION } from "../../util/version.js";
import { stateFolder } from "../invocation.js";
import { refreshLauncher } from "./launcher.js";
import { START_MS, starterFolder } from "./starter.js";

/** The daemon's refusal, with its REST `body`, or a code that only the CLI has, such as `no_daemon`. */
export class DaemonError extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly body?: Json,
  ) {
    super(message);
  }
}

export const daemonUrl = (): string | undefined => process.env.PATCHBAY_URL || findDaemon(stateFolder())?.url;

/** The claim of the home's daemon. Waits out the moment of a start or a restart in which none has announced itself. */
async function awaitClaim(): Promise<JudgedClaim | undefined> {
  const find = async () => (await clearDeadClaims(stateFolder())).find(({ url }) => url);
  for (const deadline = performance.now() + START_MS; ; await sleep(20)) {
    const claim = await find();
    if (claim && (await lapsesAfterReboot(stateFolder(), claim))) continue;
    if (claim) return claim;
    // The daemon may have announced itself between the two looks.
    if (!(await isHeldByOther(starterFolder())) || performance.now() > deadline) return find();
  }
}

/** Like `daemonUrl`, but waits out a start or a restart. */
export const awaitDaemonUrl = async (): Promise<string | undefined> =>
  process.env.PATCHBAY_URL || (await awaitClaim())?.url;

/** The address to which the token may be sent. */
async function provenUrl(): Promise<string> {
  const claim = await awaitClaim();
  if (!claim?.url) throw new DaemonError("no_daemon", "no daemon is running; start one with: patchbay start");
  if (await ownsAddress(stateFolder(), claim, claim.url)) return claim.url;
  const holder = `${claim.file} names a daemon with pid ${claim.pid} at ${claim.url}`;
  const advice =
    claim.is === "alive"
      ? "it is stuck, or its port cannot be reached from here"
      : "if that daemon has ended, remove the file";
  throw new DaemonError("no_daemon", `${holder}, but it does not answer there; ${advice}`);
}

/** A running daemon, and how to send requests to it. */
export interface Daemon {
  url: string;
  /** What every request to it carries. */
  headers: Record<string, string>;
  request: typeof request;
}

/** With a `restricted` token, the admin token is neither read nor sent. */
export async function locate(restricted?: string): Promise<Daemon> {
  refreshLauncher();
  const url = process.env.PATCHBAY_URL || (await provenUrl());
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Fault("invalid_config", `PATCHBAY_URL must be a URL such as http://127.0.0.1:7420, not "${url}"`);
  const token = restricted ?? findToken(stateFolder(), process.env, "admin");
  if (!token) throw new Fault("unauthorized", `set PATCHBAY_ADMIN_TOKEN to the admin token of the daemon at ${url}`);
  const secure = url.startsWith("https:") ? await import("node:https") : undefined;
  return { url, headers: { authorization: `Bearer ${token}` }, request: secure?.request ?? request };
}

/** Sends a REST request, and resolves once its response begins. Throws with the daemon's message if it refuses. */
export async function send(daemon: Daemon, method: string, path: string, body?: object): Promise<IncomingMessage> {
  const { url, headers } = daemon;
  const json = body && (body instanceof Json ? body : Json.of(body));
  const bytes = json && Buffer.from(json.text, "latin1");
  // A proxy picks a session's daemon by the URL.
  const target = new URL(path, url);
  const sessionId = json?.get("sessionId")?.string;
  if (sessionId) target.searchParams.set("sessionId", sessionId);
  const content = bytes && { "content-type": "application/json", "content-length": bytes.length };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, agent: false, headers: { ...headers, "user-agent": `patchbay/${VERSION}`, ...content } };
    daemon.request(target, options, resolve).on("error", reject).end(bytes);
  }).catch((error: unknown) => {
    throw new DaemonError("no_daemon", `the daemon at ${url} does not answer: ${messageOf(error)}`);
  });
  const version = versionIn(response);
  if (response.statusCode! < 300) {
    noteVersion(version);
    return response;
  }
  const answer = await readJson(response, url);
  const error = answer.get("error");
  // `/mcp` refuses in JSON-RPC's form.
  const [code, message] = error?.isObject
    ? [error.get("data")?.get("code"), error.get("message")]
    : [answer.get("code"), error];
  // A route that the daemon lacks is answered without a version.
  const lacksRoute = version === undefined && code?.string === "not_found" && path.startsWith("/api/");
  const running = lacksRoute ? await askVersion(daemon) : version;
  const reason = message?.string ?? answer.excerpt;
  if (lacksRoute && isOlder(running))
    throw new DaemonError("not_found", `there is no ${method} ${target.pathname} yet: ${olderNotice(running)}`, answer);
  noteVersion(running);
  if (isOlder(running) && code?.string === "invalid_request") throw new OlderDaemonError(reason, answer, running);
  throw new DaemonError(code?.string ?? "internal", reason, answer);
}

/** A request that is invalid to a daemon which is older than this command, and so may not know one of its fields. */
export class OlderDaemonError extends DaemonError {
  /** The message and what to do, for someone who does not see stderr. */
  readonly withFix: string;

  constructor(message: string, body: Json, version: string) {
    super("invalid_request", message, body);
    this.withFix = `${message}: ${olderNotice(version)}`;
  }
}

/** Release 0.1.0 does not name its version. */
const versionIn = ({ headers, statusCode = 0 }: IncomingMessage) =>
  headers[VERSION_HEADER]?.toString() ?? (statusCode < 300 ? "0.1.0" : undefined);

const isOlder = (version: string | undefined): version is string =>
  version !== undefined && /^[\w.+-]+$/.test(version) && isNewer(VERSION, version);

/** Resolves to nothing if the daemon does not answer. */
const askVersion = ({ url, request: get }: Daemon) =>
  new Promise<string | undefined>((resolve) => {
    get(new URL("/healthz", url), { agent: false }, (response) => resolve(versionIn(response.resume())))
      .on("error", () => resolve(undefined))
      .end();
  });

function olderNotice(version: string): string {
  const fix = process.env.PATCHBAY_URL ? "upgrade it where it runs, and restart it" : "run: patchbay restart";
  return `this is version ${VERSION}, but the running daemon is ${version}; ${fix}`;
}

let olderDaemon: "to be reported" | "known" = "to be reported";

/** For a command that stops or replaces the daemon, whose version then does not matter. */
export function acceptOlderDaemon(): void {
  olderDaemon = "known";
}

/** Tells the user, once, that the daemon is older than this command. */
function noteVersion(version: string | undefined): void {
  if (olderDaemon === "known" || !isOlder(version)) return;
  olderDaemon = "known";
  console.error(`patchbay: ${olderNotice(version)}`);
}

async function readJson(response: IncomingMessage, url: string): Promise<Json> {
  try {
    return Json.parse(await buffer(response), Infinity, false);
  } catch (error) {
    throw new DaemonError(
      "no_daemon",
      `${url} answered ${response.statusCode} without whole JSON: ${messageOf(error)}`,
    );
  }
}

/** Calls the running daemon's REST API. The answer keeps its bytes, and so does a body that is a `Json`. */
export async function api(method: string, path: string, body?: object): Promise<Json> {
  const daemon = await locate();
  return readJson(await send(daemon, method, path, body), daemon.url);
}

/**
 * Posts `body` with `extras`, which are fields that the command can do without. An older daemon refuses a field that it
 * does not know before it does anything, and then gets `body` alone. A field that restricts must never be an extra.
 */
export const postWithExtras = (path: string, body: Json, extras: Record<string, Json>): Promise<Json> =>
  api("POST", path, body.with(extras)).catch((error: unknown) => {
    if (!(error instanceof OlderDaemonError)) throw error;
    return api("POST", path, body);
  });

type Query = Record<string, string | number | boolean | undefined>;

export const get = async <T>(path: string, query: Query = {}) => (await api("GET", withQuery(path, query))).value as T;

export const post = async <T>(path: string, body?: object) => (await api("POST", path, body)).value as T;

/** Appends those of the parameters that have a value. */
export function withQuery(path: string, query: Query): string {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value !== undefined) search.set(key, String(value));
  return search.size ? `${path}?${search.toString()}` : path;
}
