import { toText } from "../../../protocol/json/bytes.js";
import { textBlock } from "../../../protocol/content.js";
import { Json } from "../../../protocol/json/json.js";
import type { Narrowing } from "../../policy/tool-filter.js";
import type { Ranking } from "./ranking.js";
import type { Session } from "../../session.js";
import { withheld } from "../../policy/visibility.js";
import { needsStatus, STATUS_NAME } from "../../status.js";
import type { Route, Table } from "../../view/table.js";

export const SEARCH_NAME = "patchbay__search";
export const CALL_NAME = "patchbay__call";

const DEFAULT_LIMIT = 5;
const MAX_LIMIT = 50;
const SERVERS_NAMED = 200;

/** The index is built when a client first needs it, and lives as long as its table. */
export const rankingOf = (table: Table): Promise<Ranking> =>
  (table.ranking ??= import("./ranking.js").then(({ Ranking }) => Ranking.of(table)));

/** The list of a client in search mode, given the tools that it may use. */
export function searchTools(session: Session, routes: Route[], readOnly: boolean): Json[] {
  const names = [...new Set(routes.map(({ mountId }) => session.mounts.get(mountId)?.entry.name))];
  const more = names.length > SERVERS_NAMED ? ` and ${names.length - SERVERS_NAMED} more` : "";
  const offer = names.length
    ? `Servers: ${names.slice(0, SERVERS_NAMED).join(", ")}${more}.`
    : "No server has tools for you yet.";
  const query = {
    type: "string",
    description: "What you want to do, in a few words, or a tool's name. Most tools are described in English",
  };
  const limit = {
    type: "integer",
    minimum: 1,
    maximum: MAX_LIMIT,
    description: `How many tools to return; ${DEFAULT_LIMIT} by default`,
  };
  const given = { type: "object", description: "As the tool's inputSchema asks", additionalProperties: true };
  return [
    Json.of({
      name: SEARCH_NAME,
      description: `Finds the best of ${routes.length} tools for a task, with their schemas. Run one with ${CALL_NAME}. ${offer}`,
      inputSchema: { type: "object", properties: { query, limit }, required: ["query"] },
      annotations: { readOnlyHint: true },
    }),
    Json.of({
      name: CALL_NAME,
      description: `Runs a tool that ${SEARCH_NAME} found, and returns its result.`,
      inputSchema: { type: "object", properties: { name: { type: "string" }, arguments: given }, required: ["name"] },
      annotations: readOnly ? { readOnlyHint: true } : undefined,
    }),
  ];
}

/** A tool result that says what to do differently. Models read these, where many clients hide a protocol error. */
export const correction = (text: string): Json =>
  Json.object({ content: Json.array([textBlock(text)]), isError: Json.of(true) });

async function find(
  session: Session,
  narrowing: Narrowing,
  query: string,
  limit: number,
  fuzzy: boolean,
): Promise<Route[]> {
  await session.view.settled();
  const ranking = await rankingOf(session.view.table("tools"));
  return ranking.search(query, limit, (route) => !withheld(session, route, narrowing), fuzzy);
}

export async function search(session: Session, narrowing: Narrowing, given: Json | undefined): Promise<Json> {
  const query = given?.get("query")?.string;
  const asked = given?.get("limit");
  const limit = !asked || asked.text === "null" ? DEFAULT_LIMIT : (asked.number ?? Number(asked.string));
  if (!query?.trim()) return correction('"query" must be a string that says what you want to do.');
  if (!Number.isInteger(limit) || limit < 1)
    return correction(`"limit" must be a whole number from 1 to ${MAX_LIMIT}.`);
  const routes = await find(session, narrowing, query, Math.min(limit, MAX_LIMIT), false);
  const notes = [
    ...(routes.length ? [] : ["No tool matches. Try other words, or a server's name."]),
    ...(needsStatus(session)
      ? [`Some tools are unavailable; ${CALL_NAME} with the name ${STATUS_NAME} says why.`]
      : []),
  ];
  const tools = Json.array(
    routes.map((route) => session.view.define("tools", route).with({ icons: undefined, _meta: undefined })),
  );
  const found = Json.object({ tools, note: notes.length ? Json.of(notes.join(" ")) : undefined });
  return Json.object({ content: Json.array([textBlock(toText(found.text))]), structuredContent: found });
}

/** The answer to a name that the client has no tool of. */
export async function suggest(session: Session, narrowing: Narrowing, name: string): Promise<Json> {
  const near = (await find(session, narrowing, name, DEFAULT_LIMIT, true)).map(({ exposed }) => exposed);
  return correction(
    `There is no tool ${JSON.stringify(name.slice(0, 200))}. ${near.length ? `The nearest are ${near.join(", ")}. ` : ""}${SEARCH_NAME} finds tools and their schemas.`,
  );
}

/** The answer to arguments that the tool's schema rules out, if it does. */
export async function checkArguments({ item, exposed }: Route, given: Json): Promise<Json | undefined> {
  const problems = given.isObject
    ? (await import("./arguments.js")).problemsWith(item, given)
    : ['"arguments" must be an object'];
  if (!problems.length) return undefined;
  return correction(
    `${exposed} was not run: ${problems.join("; ")}. Its inputSchema is ${toText(new Json(item.text).get("inputSchema")?.text ?? "{}")}`,
  );
}
