import MiniSearch from "minisearch";
import { Json } from "../../../protocol/json/json.js";
import { eachInSteps, type Steps } from "../../../util/turns.js";
import type { Route, Table } from "../../view/table.js";
import { isWordStart, termsOf } from "./words.js";

const BOOST = { name: 1, description: 1, parameters: 0.3 };
/** How much of a field is indexed, and of a query read. */
const FIELD_LENGTH = 4000;
const QUERY_TERMS = 150;
/** Each level of a schema that is opened reads all below it again. */
const BYTES_OPENED = 2 ** 20;

/** The names, titles, descriptions and choices in a schema. */
function wordsIn(schema: Json, room = { bytes: BYTES_OPENED }): string[] {
  if ((room.bytes -= schema.text.length) < 0) return [];
  return [
    ...schema.items.flatMap((item) => item.string ?? wordsIn(item, room)),
    ...schema.entries.flatMap(([key, value]) => {
      if (key === "properties") return value.entries.flatMap(([name, property]) => [name, ...wordsIn(property, room)]);
      return key === "description" || key === "title"
        ? (value.string ?? [])
        : key === "required" || key === "type"
          ? []
          : wordsIn(value, room);
    }),
  ];
}

function documentOf({ exposed, item, mountId }: Route, id: number) {
  const tool = new Json(item.text);
  const title = (tool.get("title") ?? tool.get("annotations")?.get("title"))?.string?.slice(0, FIELD_LENGTH) ?? "";
  const server = mountId.slice(mountId.indexOf(":") + 1);
  return {
    id,
    // A long or foreign name is cut up in its exposed form.
    name: `${exposed.endsWith(item.name) && exposed.includes(server) ? exposed : `${server} ${item.name}`} ${title}`,
    description: tool.get("description")?.string?.slice(0, FIELD_LENGTH),
    parameters: wordsIn(tool.get("inputSchema") ?? Json.EMPTY)
      .join(" ")
      .slice(0, FIELD_LENGTH),
  };
}

/** Ranks a table's tools by BM25. */
export class Ranking {
  private constructor(
    private readonly index: MiniSearch,
    private readonly routes: Route[],
  ) {}

  static *of(table: Table): Steps<Ranking> {
    const routes = [...table.routes.values()];
    const index = new MiniSearch({ fields: Object.keys(BOOST), tokenize: termsOf, processTerm: (term) => term });
    yield* eachInSteps(routes.entries(), 1, ([id, route]) => index.add(documentOf(route, id)));
    return new Ranking(index, routes);
  }

  /** The best tools that pass `visible`; one that the query names exactly comes first. `fuzzy` forgives typing mistakes. */
  search(query: string, limit: number, visible: (route: Route) => boolean, fuzzy = false): Route[] {
    const results = this.index.search(query.slice(0, FIELD_LENGTH), {
      tokenize: (text) => [...new Set(termsOf(text))].slice(0, QUERY_TERMS),
      boost: BOOST,
      boostTerm: (term) => (isWordStart(term) ? 0.5 : 1),
      fuzzy: (term) => fuzzy && /^[a-z]{4,}$/.test(term) && 0.3,
    });
    // MiniSearch multiplies a score by the number of terms matched, which favours long descriptions.
    const ranked = results
      .map(({ id, score, queryTerms }) => ({ id: Number(id), score: score / queryTerms.length }))
      .sort((a, b) => b.score - a.score);
    const name = query.trim();
    const found = new Set(
      this.routes
        .filter((route) => (route.exposed === name || route.item.name === name) && visible(route))
        .slice(0, limit),
    );
    for (const { id } of ranked) {
      if (found.size === limit) break;
      if (visible(this.routes[id]!)) found.add(this.routes[id]!);
    }
    return found.size || fuzzy ? [...found] : this.search(query, limit, visible, true);
  }
}
