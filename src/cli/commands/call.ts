import { buffer } from "node:stream/consumers";
import { concat, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { Fault, messageOf } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { command } from "../command.js";
import { DaemonError, postWithExtras } from "../daemon/client.js";
import { askAbout, whenQueued } from "../daemon/confirmations.js";
import { withProgress } from "../daemon/progress.js";
import { type SessionFlags, workingSession } from "../daemon/session.js";
import { print, showContent } from "../output.js";
import { nameOf, toolsAround, whyUnknown } from "../tool-lookup.js";

export default command("call a tool; exits with 1 if it reports an error")
  .argument("<tool>", "its name, as `patchbay tools` shows it")
  .argument("[arguments...]", "KEY=VALUE pairs, one JSON object, or - to read one from stdin")
  .sessionOrGlobal()
  .examples("call memory__search_nodes query=ports", `call memory__open_nodes '{"names": ["ports"]}' --json`)
  .action(run);

async function run(name: string, words: string[], flags: SessionFlags): Promise<void> {
  const whole = words.length === 1 && /^(?:-$|\s*\{)/.test(words[0]!) ? await readObject(words[0]!) : undefined;
  const pairs = whole ? [] : words.map(readPair);
  const sessionId = await workingSession(flags);
  const result = await callWhenKnown(name, sessionId, pairs.length > 0, (tool) => {
    const properties = tool?.get("inputSchema")?.get("properties");
    return (
      whole ?? Json.object(Object.fromEntries(pairs.map(([key, text]) => [key, typed(text, properties?.get(key))])))
    );
  });
  const blocks = result.get("content")?.items ?? [];
  print(result, blocks.length ? blocks.map(showContent) : toText(result.get("structuredContent")?.text ?? concat``));
  if (result.get("isError")?.text === "true") process.exitCode = 1;
}

/** Waits for the tool's server if that is still starting. A call that is refused as unknown has reached no server. */
async function callWhenKnown(
  name: string,
  sessionId: string | undefined,
  needsSchema: boolean,
  argumentsFor: (tool: Json | undefined) => Json,
): Promise<Json> {
  const among = (tools: Json[]) => tools.find((tool) => nameOf(tool) === name);
  const call = (tool: Json | undefined) => callConfirmed(name, sessionId, argumentsFor(tool));
  try {
    return await call(needsSchema ? among(await toolsAround(name, sessionId)) : undefined);
  } catch (error) {
    if (!(error instanceof DaemonError) || error.code !== "unknown_tool") throw error;
    const tools = await toolsAround(name, sessionId);
    if (among(tools)) return call(among(tools));
    const why = await whyUnknown(name, tools.map(nameOf), sessionId);
    throw new Fault("unknown_tool", `unknown tool ${JSON.stringify(name)}; ${why}`);
  }
}

/** Makes one call. If it needs a confirmation, the user is asked or told. */
async function callConfirmed(name: string, sessionId: string | undefined, given: Json): Promise<Json> {
  const [requestId, ended] = [randomId(8), new AbortController()];
  const body = Json.of({ name, sessionId }).with({ arguments: given });
  const result = postWithExtras("/api/call", body, { requestId: Json.of(requestId) });
  const showing = <T>(work: Promise<T>) => withProgress(sessionId, `Calling ${name}`, work);
  const end = () => ended.abort();
  result.then(end, end);
  const queued = await showing(whenQueued(requestId, ended.signal).catch(() => undefined));
  if (queued) await askAbout(queued, ended.signal);
  return showing(result);
}

async function readObject(word: string): Promise<Json> {
  const bytes = word === "-" ? await buffer(process.stdin) : Buffer.from(word);
  try {
    return Json.parse(bytes, Infinity, true);
  } catch (error) {
    throw new Fault("parse_error", `cannot read the arguments: ${messageOf(error)}`);
  }
}

function readPair(word: string): [string, string] {
  const at = word.indexOf("=");
  if (at < 1) throw new Fault("invalid_request", `expected KEY=VALUE or one JSON object, not ${JSON.stringify(word)}`);
  return [word.slice(0, at), word.slice(at + 1)];
}

/** A value is text if the tool takes a string, so that `id=42` is not sent as a number, or if it is not JSON. */
function typed(text: string, property: Json | undefined): Json {
  const choices = [property, ...(property?.get("anyOf")?.items ?? [])];
  if (choices.some((choice) => choice?.get("type")?.text.includes('"string"'))) return Json.of(text);
  try {
    return Json.parse(Buffer.from(text), Infinity, true);
  } catch {
    return Json.of(text);
  }
}
