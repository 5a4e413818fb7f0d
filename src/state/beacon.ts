// A socket on which a lock's holder listens. The kernel closes it when that process dies, and a connection to it tells so
// from any pid or network namespace, also while the holder is frozen.
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { connect, createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { timeoutSignal } from "../util/async.js";
import { errnoOf } from "../util/fault.js";
import { makeFolder } from "../util/folders.js";
import { SYSTEM } from "../util/system.js";
import { discard, liveFiles, spareAfter } from "./live-files.js";

/** A socket's address holds 104 bytes on macOS and 108 on Linux, and Node cuts a longer path short. */
const MAX_ADDRESS = 100;
const ANSWER_MS = 1000;

const pipeFor = (id: string) => String.raw`\\.\pipe\patchbay-` + id;

/** Gives `use` an address for a socket's file. Returns `undefined` if the system has none that is short enough. */
async function withAddress<T>(file: string, use: (path: string) => Promise<T>): Promise<T | undefined> {
  if (Buffer.byteLength(file) <= MAX_ADDRESS) return use(file);
  if (!SYSTEM.hasProc) return undefined;
  const folder = openSync(dirname(file), "r");
  try {
    return await use(`/proc/self/fd/${folder}/${basename(file)}`);
  } finally {
    closeSync(folder);
  }
}

async function listen(path: string): Promise<() => void> {
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen({ path, exclusive: true }), "listening");
  // A connection that cannot be accepted has shown its sender all the same that this process lives.
  server.on("error", () => {});
  return () => server.close();
}

async function listenIn(folder: string, id: string): Promise<(() => void) | undefined> {
  const file = join(folder, `${id}.sock`);
  makeFolder(folder);
  const close = await withAddress(file, listen);
  return () => {
    close?.();
    discard(file);
  };
}

/** Listens under this id, and returns what stops that. Some file systems and sandboxes allow no socket. */
export function openBeacon(folder: string, id: string): Promise<(() => void) | undefined> {
  const opening = SYSTEM.hasUnixSockets
    ? listenIn(folder, id).catch((error: unknown) => listenIn(spareAfter(error, folder), id))
    : listen(pipeFor(id));
  // A claim without a beacon is judged by its pid, or else by its renewals.
  return opening.catch(() => undefined);
}

/** Resolves to the error code with which a connection fails, if it does. */
async function connectionError(path: string): Promise<unknown> {
  const socket = connect({ path });
  try {
    await once(socket, "connect", { signal: timeoutSignal(ANSWER_MS) });
    return undefined;
  } catch (error) {
    return errnoOf(error);
  } finally {
    socket.destroy();
  }
}

/** Probes a process on this kernel. It is `silent` if it cannot be reached, as from a strict sandbox. */
export async function askBeacon(folder: string, id: string): Promise<"alive" | "silent" | "dead" | "unknown"> {
  const judge = async (path: string, refusal: string) => {
    const failure = await connectionError(path);
    return failure === undefined ? "alive" : failure === refusal ? "dead" : "silent";
  };
  if (!SYSTEM.hasUnixSockets) return judge(pipeFor(id), "ENOENT");
  const [file] = liveFiles(folder, `${id}.sock`);
  return (file && (await withAddress(file, (path) => judge(path, "ECONNREFUSED")))) || "unknown";
}

export function discardBeacon(folder: string, id: string): void {
  for (const file of liveFiles(folder, `${id}.sock`)) discard(file);
}
