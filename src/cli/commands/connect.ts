import { finished } from "node:stream/promises";
import { type Environment, NAMED_ONLY, pick } from "../../config/resolve/environment.js";
import { withoutByteOrderMark } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { idOf, response } from "../../protocol/messages.js";
import { restrictedTokenIn } from "../../state/tokens.js";
import { Lines } from "../../transports/stdio/lines.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { realFolder } from "../../util/paths.js";
import { Bridge } from "../bridge/bridge.js";
import { adminHolder, restrictedHolder } from "../bridge/holders.js";
import { Link } from "../bridge/link.js";
import { listByMcp, listByRest } from "../bridge/modern.js";
import { StdioClient } from "../bridge/stdio-client.js";
import { command, type FilterFlags, parseSeconds } from "../command.js";
import { OlderDaemonError, withQuery } from "../daemon/client.js";
import { workspaceAt } from "../invocation.js";

interface Flags extends FilterFlags {
  workspace?: string | false;
  roots?: boolean;
  client?: string;
  session?: string;
  server?: string;
  wait: number;
}

/** This only bounds the bridge's memory. The daemon has its own limit, and names it when it refuses a request. */
const MAX_LINE = 256 * 1024 * 1024;
const FIRST_REQUEST_MS = 1000;

export default command("serve the gateway on stdio, for a client to run; starts the daemon if need be")
  .option("--server <name>", "serve this one server as itself, with its own names")
  .toolFilterOptions()
  .option("--workspace <dir>", "the workspace; by default the nearest folder with a .mcp.json, or else this one")
  .option("--no-workspace", "name no workspace, for a client that runs in no project's folder")
  .option("--roots", "take the workspace from the client's first root, for an editor that runs this in another folder")
  .option("--client <name>", "apply this client's own permission rules, as they are in this folder")
  .option("--session <name>", "join this session, and leave it open at the end")
  .option("--wait <seconds>", "how long to wait for answers once the input has ended", parseSeconds, 10)
  .examples("connect", "connect --readonly --tools 'github__*,docs__*'", "connect --server github")
  .action(run);

async function run(flags: Flags): Promise<void> {
  const { session, server } = flags;
  const stdio = new StdioClient(process.stdin, process.stdout);
  const named = flags.workspace;
  const start = flags.roots && named === undefined ? await readStart() : undefined;
  // A modern client has no `initialize`, and cannot be asked for roots before it lists.
  const awaitsRoot = firstMessage(start).get("params")?.get("capabilities")?.get("roots") && true;
  const workspace = named === false || awaitsRoot ? undefined : named === undefined ? workspaceAt() : realFolder(named);
  const sessionId = session ?? `connect-${randomId(6)}`;
  const token = restrictedTokenIn(process.env);
  // A restricted token may not open this folder, and may have a workspace of its own. The daemon decides.
  const startedIn = token && named === undefined ? workspace : undefined;
  const address = { workspace: startedIn ? undefined : workspace, session: sessionId };
  // The client's rules are read while the daemon starts.
  const path = filterOf(flags).then((filter) => withQuery("/mcp", { ...address, server, ...filter }));
  const hold = { awaitsRoot, keep: session !== undefined };
  const holder = token
    ? restrictedHolder(token, startedIn, hold)
    : adminHolder({ sessionId, workspace, server, env: environment(), ...hold });
  const link = new Link(holder, path);
  // However this process ends, the daemon sees its request close, and ends the session.
  await Promise.all([link.reach(true), path]).catch((error: unknown) => refuseFirstRequest(stdio, start, error));

  const bridge = new Bridge(link, token || server !== undefined ? listByMcp : listByRest(sessionId), stdio);
  const tooLong = () =>
    stdio.write(response(Json.NULL, new Fault("too_large", `a line is longer than ${MAX_LINE} bytes`)));
  const lines = new Lines(MAX_LINE, (line) => bridge.receive(line), tooLong);
  if (start) lines.push(start);
  process.stdin.on("data", (chunk: Buffer) => lines.push(chunk)).resume();
  // An error of the input is its end.
  await finished(process.stdin, { writable: false }).catch(() => {});
  lines.push(Buffer.from("\n"));
  const drained = bridge.drained().then(() => true);
  // Answers that were held back for the client are not late, so the wait counts from when it has caught up.
  for (let left = flags.wait * 1000; !(await withTimeout(drained, left)); await stdio.flushed()) {
    left = flags.wait * 1000 - stdio.caughtUpMs;
    if (left <= 0 || !process.stdout.writable) break;
  }
  const late = `no answer came within ${flags.wait} s of the end of the input (--wait); the request may have run`;
  const code = bridge.abandon(new Fault("timeout", late)) ? 1 : 0;
  await stdio.flushed();
  process.exit(code);
}

/** Clients show an error's answer to their first request, and few show a server's stderr. Throws `error`. */
async function refuseFirstRequest(stdio: StdioClient, start: Buffer | undefined, error: unknown): Promise<never> {
  const id = idOf(
    firstMessage(
      start ??
        (await withTimeout(
          readStart().catch(() => undefined),
          FIRST_REQUEST_MS,
        )),
    ),
  );
  if (id)
    stdio.write(response(id, Fault.from(error instanceof OlderDaemonError ? error.withFix : error, "unavailable")));
  process.stdin.destroy();
  throw error;
}

async function filterOf(flags: Flags): Promise<FilterFlags> {
  const { tools, exclude, without, readonly, mode, direct, client } = flags;
  const given = { tools, exclude, without, readonly, mode, direct };
  if (client === undefined) return given;
  const { clientFilter } = await import("../clients/client-filter.js");
  return { ...given, ...(await clientFilter(client, realFolder("."), flags)) };
}

/** A client passes a variable that is not set as an empty one, which must not hide the value in a `.env`. */
function environment(): Environment {
  const passed = process.env[NAMED_ONLY]?.split(",") ?? [];
  return pick(process.env, (name, value) => value !== "" || !passed.includes(name));
}

/** Reads the input up to its first line's end, or a little further. */
async function readStart(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of process.stdin.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    if (chunk.includes("\n")) break;
  }
  return Buffer.concat(chunks);
}

function firstMessage(start: Buffer | undefined): Json {
  try {
    return Json.parse(withoutByteOrderMark(Buffer.from(start?.toString().split("\n")[0] ?? "")), Infinity, false);
  } catch {
    // The bridge answers a line that is no JSON.
    return Json.EMPTY;
  }
}
