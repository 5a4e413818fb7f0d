import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { randomId } from "../../util/hash.js";
import { realFolder } from "../../util/paths.js";
import { timerDelay } from "../../util/units.js";
import { oneLine } from "../../protocol/json/bytes.js";
import { Fault } from "../../util/fault.js";
import { Json } from "../../protocol/json/json.js";
import { response } from "../../protocol/messages.js";
import { Lines } from "../../transports/stdio/lines.js";
import { Bridge } from "../bridge/bridge.js";
import { Link } from "../bridge/link.js";
import { type Common, withQuery } from "../daemon/client.js";
import { examples } from "../examples.js";
import { type Narrowing, narrowable } from "../narrowing.js";
import { seconds } from "../seconds.js";

interface Flags extends Common, Narrowing {
  workspace: string | false;
  session?: string;
  wait: number;
}

/** The daemon's own limit refuses a long request by name; this one only bounds the bridge's memory. */
const MAX_LINE = 256 * 1024 * 1024;

export const connect = (): Command =>
  narrowable(new Command("connect"))
    .description("serve the gateway on stdio, for a client to run; starts the daemon if need be")
    .option("--workspace <dir>", "the workspace", ".")
    .option("--no-workspace", "name none, for a client that runs in no project's folder")
    .option("--session <name>", "join this session, and leave it open at the end")
    .option("--wait <seconds>", "how long answers are waited for once the input has ended", seconds, 10)
    .addHelpText("after", examples("connect", "connect --readonly --tools 'github__*,docs__*'"))
    .action(run);

async function run(flags: Flags): Promise<void> {
  const { session, tools, readonly, mode } = flags;
  const workspace = flags.workspace === false ? undefined : realFolder(flags.workspace);
  const sessionId = session ?? `connect-${randomId(6)}`;
  const path = withQuery("/mcp", { workspace, session: sessionId, tools, readonly, mode });
  const link = new Link(flags, { sessionId, workspace, env: process.env, keep: session !== undefined }, path);
  // However this process ends, the daemon sees its request close, and ends the session.
  await link.reach(true);

  const write = (text: string) => void process.stdout.write(`${oneLine(text)}\n`, "latin1");
  const bridge = new Bridge(link, write);
  const tooLong = () => write(response(Json.NULL, new Fault("too_large", `a line is longer than ${MAX_LINE} bytes`)));
  const lines = new Lines(MAX_LINE, (line) => bridge.receive(line), tooLong);
  process.stdin.on("data", (chunk: Buffer) => lines.push(chunk));
  await new Promise((ended) => process.stdin.on("end", ended).on("error", ended));
  lines.push(Buffer.from("\n"));
  await Promise.race([bridge.drained(), sleep(timerDelay(flags.wait * 1000))]);
  const late = `no answer came within ${flags.wait} s of the end of the input (--wait); the request may have run`;
  const code = bridge.abandon(new Fault("timeout", late)) ? 1 : 0;
  process.stdout.write("", () => process.exit(code));
}
