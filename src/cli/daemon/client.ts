import { type IncomingMessage, request, type RequestOptions } from "node:http";
import { buffer } from "node:stream/consumers";
import { findDaemon } from "../../state/lock.js";
import { foldersOf } from "../../config/settings.js";
import { findToken } from "../../state/tokens.js";
import { messageOf } from "../../util/fault.js";
import { Json } from "../../protocol/json/json.js";

export interface Common {
  home?: string;
  json?: boolean;
}

/** Why a command cannot go on: a REST error's code, or `no_daemon`. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const daemonUrl = ({ home }: Common): string | undefined =>
  process.env.PATCHBAY_URL || findDaemon(foldersOf(home).state)?.url;

/** A running daemon, and how to talk to it. */
export interface Daemon {
  url: string;
  authorization: string;
  request: typeof request;
}

export async function locate(common: Common): Promise<Daemon> {
  const url = daemonUrl(common);
  if (!url) throw new Refusal("no_daemon", "no daemon is running; start one with: patchbay start");
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Error(`PATCHBAY_URL must be a URL such as http://127.0.0.1:7420, not ${JSON.stringify(url)}`);
  const token = findToken(foldersOf(common.home).state, process.env, "admin");
  if (!token) throw new Error(`set PATCHBAY_ADMIN_TOKEN to the admin token of the daemon at ${url}`);
  const secure = url.startsWith("https:") ? await import("node:https") : undefined;
  return { url, authorization: `Bearer ${token}`, request: secure?.request ?? request };
}

/** Sends a REST request, and resolves once its answer begins. Throws with the daemon's message if it refuses. */
export async function begin(daemon: Daemon, method: string, path: string, body?: object): Promise<IncomingMessage> {
  const bytes = body && Buffer.from((body instanceof Json ? body : Json.of(body)).text, "latin1");
  const content = bytes && { "content-type": "application/json", "content-length": bytes.length };
  const options: RequestOptions = {
    method,
    agent: false,
    headers: { authorization: daemon.authorization, ...content },
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    daemon
      .request(new URL(path, daemon.url), options, resolve)
      .on("error", (error) =>
        reject(new Refusal("no_daemon", `the daemon at ${daemon.url} does not answer: ${messageOf(error)}`)),
      )
      .end(bytes);
  });
  if (response.statusCode! < 300) return response;
  const answer = await read(response, daemon);
  throw new Refusal(answer.get("code")?.string ?? "internal", answer.get("error")?.string ?? answer.excerpt);
}

async function read(response: IncomingMessage, { url }: Daemon): Promise<Json> {
  try {
    return Json.parse(await buffer(response), Infinity, false);
  } catch (error) {
    throw new Refusal("no_daemon", `${url} answered ${response.statusCode} without whole JSON: ${messageOf(error)}`);
  }
}

/** Calls the running daemon's REST API. The answer keeps its bytes, and so does a body that is a `Json`. */
export async function restBytes(common: Common, method: string, path: string, body?: object): Promise<Json> {
  const daemon = await locate(common);
  return read(await begin(daemon, method, path, body), daemon);
}

/** The same, for an answer that is only read. */
export const rest = async <T>(common: Common, method: string, path: string, body?: object): Promise<T> =>
  (await restBytes(common, method, path, body)).value as T;

/** A path with those of the parameters that have a value. */
export function withQuery(path: string, parameters: Record<string, string | number | boolean | undefined>): string {
  const given = Object.entries(parameters).flatMap(([key, value]): [string, string][] =>
    value === undefined ? [] : [[key, String(value)]],
  );
  return given.length ? `${path}?${new URLSearchParams(given).toString()}` : path;
}
