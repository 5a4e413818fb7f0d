import { setTimeout as sleep } from "node:timers/promises";
import type { WaitingCall } from "../../routes/confirmations.js";
import { printable } from "../../util/printable.js";
import { commonFlags } from "../invocation.js";
import { ask, print } from "../output.js";
import { DaemonError, get, post } from "./client.js";

/** Most calls end before the first look at the queue. */
const POLL_MS = { first: 200, later: 1000 };

export const confirmationPath = (id: string): string => `/api/confirmations/${encodeURIComponent(id)}`;

/** Answers a waiting call, and prints what was done. */
export async function answerCall(id: string, allow: boolean, session?: boolean): Promise<void> {
  const answer = await post<{ name: string }>(confirmationPath(id), { allow, session });
  const extent = session ? " for the rest of its session" : " once";
  print(answer, allow ? `Allowed ${answer.name}${extent}.` : `Denied ${answer.name}.`);
}

/** Resolves once the call with this request id is in the queue. Rejects when `signal` aborts. */
export async function whenQueued(requestId: string, signal: AbortSignal): Promise<WaitingCall> {
  for (let delay = POLL_MS.first; ; delay = POLL_MS.later) {
    await sleep(delay, undefined, { signal });
    // If the daemon has gone, the call reports it.
    const queue = await get<{ confirmations: WaitingCall[] }>("/api/confirmations").catch(() => undefined);
    const own = queue?.confirmations.find((each) => each.requestId === requestId);
    if (own) return own;
  }
}

/** Asks about this command's own call on the terminal, until `signal` aborts. Without one, says what it waits for. */
export async function askAbout({ id, name, question }: WaitingCall, signal: AbortSignal): Promise<void> {
  if (commonFlags.json || !process.stdin.isTTY || !process.stderr.isTTY) {
    const answers = `"patchbay allow ${id}" or "patchbay deny ${id}"`;
    return console.error(`patchbay: ${printable(name)} waits for the user's confirmation, by ${answers}`);
  }
  console.error(printable(question));
  // The question also ends with Ctrl-C and Ctrl-D.
  const allow = await ask("Run it?", signal).catch(() => false);
  if (signal.aborted) return;
  await post(confirmationPath(id), { allow }).catch((error: unknown) => {
    // The call's own result says how its wait has ended.
    if (!(error instanceof DaemonError) || error.code !== "not_found") throw error;
  });
}
