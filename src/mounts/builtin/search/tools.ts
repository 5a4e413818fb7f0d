import { textResult, toolError } from "../../../protocol/content.js";
import { toText } from "../../../protocol/json/bytes.js";
import { Json } from "../../../protocol/json/json.js";
import { lazy } from "../../../util/lazy.js";
import { inTurns } from "../../../util/turns.js";
import type { ToolFilter } from "../../policy/tool-filter.js";
import { BUILTIN, type Route, type Table } from "../../view/table.js";
import { whyUnavailable } from "../../view/unknown.js";
import type { View } from "../../view/view.js";
import { problemsFor } from "../status.js";
import type { Ranking } from "./ranking.js";

const DEFAULT_LIMIT = 5;
const MAX_LIMIT = 50;
const SERVERS_NAMED = 200;

const rankings = new WeakMap<Table, Promise<Ranking>>();

const loadRanking = lazy(() => import("./ranking.js"));
const loadArguments = lazy(() => import("./arguments.js"));

/** The index is built when a client first needs it, and lives as long as its table. */
function rankingOf(view: View): Promise<Ranking> {
  const table = view.table("tools");
  const known = rankings.get(table);
  if (known) return known;
  const ranking = loadRanking().then(({ Ranking }) => inTurns(Ranking.of(table), view.runtime.clock));
  rankings.set(table, ranking);
  // A search that waits for it reports the failure, and the next one tries again.
  ranking.catch(() => rankings.delete(table));
  return ranking;
}

/** The list of a client in search mode, given the tools that it may use. Starts building the index. */
export function searchTools(view: View, routes: Route[], readOnly: boolean): Json[] {
  void rankingOf(view);
  const names = [...new Set(routes.map(({ mountId }) => view.source.mounts.get(mountId)?.entry.name))];
  const more = names.length > SERVERS_NAMED ? ` and ${names.length - SERVERS_NAMED} more` : "";
  const servers = names.length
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
      name: BUILTIN.search,
      description: `Finds the best of ${routes.length} tools for a task, with their schemas. Run one with ${BUILTIN.call}. ${servers}`,
      inputSchema: { type: "object", properties: { query, limit }, required: ["query"] },
      annotations: { readOnlyHint: true },
    }),
    Json.of({
      name: BUILTIN.call,
      description: `Runs a tool that ${BUILTIN.search} found, and returns its result.`,
      inputSchema: { type: "object", properties: { name: { type: "string" }, arguments: given }, required: ["name"] },
      annotations: readOnly ? { readOnlyHint: true } : undefined,
    }),
  ];
}

async function find(view: View, filter: ToolFilter, query: string, limit: number, fuzzy: boolean): Promise<Route[]> {
  await view.whenLoaded();
  await view.whenRoutable("tools");
  const ranking = await rankingOf(view);
  view.source.catchUp();
  return ranking.search(query, limit, (route) => !view.withheld(route, filter), fuzzy);
}

export async function search(view: View, filter: ToolFilter, given: Json | undefined): Promise<Json> {
  const query = given?.get("query")?.string;
  const asked = given?.get("limit");
  const limit = !asked || asked.text === "null" ? DEFAULT_LIMIT : (asked.number ?? Number(asked.string));
  if (!query?.trim()) return toolError('"query" must be a string that says what you want to do.');
  if (!Number.isInteger(limit) || limit < 1) return toolError(`"limit" must be a whole number from 1 to ${MAX_LIMIT}.`);
  const routes = await find(view, filter, query, Math.min(limit, MAX_LIMIT), false);
  const notes = [
    ...(routes.length ? [] : ["No tool matches. Try other words, or a server's name."]),
    ...(problemsFor(view, filter).length
      ? [`Some tools are unavailable; ${BUILTIN.call} with the name ${BUILTIN.status} says why.`]
      : []),
  ];
  const tools = Json.array(
    routes.map((route) => view.define("tools", route).with({ icons: undefined, _meta: undefined })),
  );
  const found = Json.object({ tools, note: notes.length ? Json.of(notes.join(" ")) : undefined });
  return textResult(toText(found.text)).with({ structuredContent: found });
}

/** The answer to a call of an unknown tool. */
export async function suggest(view: View, filter: ToolFilter, name: string): Promise<Json> {
  const why = whyUnavailable(view, name);
  if (why) return toolError(`There is no tool ${JSON.stringify(name.slice(0, 200))}; ${why.message}`);
  const near = (await find(view, filter, name, DEFAULT_LIMIT, true)).map(({ exposed }) => exposed);
  return toolError(
    `There is no tool ${JSON.stringify(name.slice(0, 200))}. ${near.length ? `The nearest are ${near.join(", ")}. ` : ""}${BUILTIN.search} finds tools and their schemas.`,
  );
}

/** The answer to arguments that the tool's schema rules out, if it does. */
export async function checkArguments({ item, exposed }: Route, given: Json): Promise<Json | undefined> {
  const problems = given.isObject
    ? (await loadArguments()).problemsWith(item, given)
    : ['"arguments" must be an object'];
  if (!problems.length) return undefined;
  return toolError(
    `${exposed} was not run: ${problems.join("; ")}. Its inputSchema is ${toText((new Json(item.text).get("inputSchema") ?? Json.EMPTY).text)}`,
  );
}
