import { buffer } from "node:stream/consumers";
import { concat, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { Fault, messageOf } from "../../util/fault.js";
import { command } from "../command.js";
import { api } from "../daemon/client.js";
import { catalogOf, type SessionFlags, workingSession } from "../daemon/session.js";
import { print, showContent, waiting } from "../output.js";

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
  const tools = pairs.length ? (await catalogOf("tools", sessionId)).get("tools")?.items : [];
  const schema = tools?.find((tool) => tool.get("name")?.string === name)?.get("inputSchema");
  const members = pairs.map(([key, text]) => [key, typed(text, schema?.get("properties")?.get(key))]);
  const body = Json.of({ name, sessionId }).with({ arguments: whole ?? Json.object(Object.fromEntries(members)) });
  const result = await waiting(`Calling ${name}`, api("POST", "/api/call", body));
  const blocks = result.get("content")?.items ?? [];
  print(result, blocks.length ? blocks.map(showContent) : toText(result.get("structuredContent")?.text ?? concat``));
  if (result.get("isError")?.text === "true") process.exitCode = 1;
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
