import { findDaemon } from "../config/lock.js";
import { foldersOf } from "../config/settings.js";
import { findToken } from "../config/tokens.js";
import { reasonOf } from "../protocol/fault.js";

export interface Common {
  home?: string;
  json?: boolean;
}

/** Calls the running daemon's REST API. Throws with its message if it refuses. */
export async function rest<T>({ home }: Common, method: string, path: string, body?: object): Promise<T> {
  const { state } = foldersOf(home);
  const url = process.env.PATCHBAY_URL || findDaemon(state)?.url;
  if (!url) throw new Error("no daemon is running; start one with: patchbay serve");
  const headers = {
    authorization: `Bearer ${findToken(state, process.env, "admin")}`,
    ...(body && { "content-type": "application/json" }),
  };
  const response = await fetch(new URL(path, url), { method, headers, body: body && JSON.stringify(body) }).catch(
    (error: Error) => {
      throw new Error(`the daemon at ${url} does not answer: ${reasonOf(error.cause ?? error)}`);
    },
  );
  const answer = JSON.parse(await response.text());
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
