import type { Group } from "../../config/entry.js";
import { showsApps } from "../../protocol/apps.js";
import type { Json } from "../../protocol/json/json.js";
import { Fault } from "../../util/fault.js";
import { exceededLimit, hasLookAround } from "../../util/globs.js";
import { matcher, prefixMatcher, splitGlobs } from "./globs.js";

/** Globs that a client gives. An empty list matches nothing. */
export class ToolGlobs {
  readonly matches: (name: string) => boolean;
  #mayStartWith: ((prefix: string) => boolean) | undefined;

  constructor(readonly globs: string[]) {
    const limit = exceededLimit(globs);
    if (limit) throw new Fault("invalid_request", `a list of tools may have ${limit}`);
    if (globs.some(hasLookAround)) throw new Fault("invalid_request", "a glob cannot have a look-around such as (?!…)");
    this.matches = matcher(globs);
  }

  /** False if no name that starts with `prefix` matches. */
  mayStartWith(prefix: string): boolean {
    return (this.#mayStartWith ??= prefixMatcher(this.globs))(prefix);
  }
}

const SERVER = /^[^\p{C}]{1,256}$/u;

export const FILTER_PARAMETERS = ["server", "tools", "exclude", "without", "readonly", "mode", "direct"];

/** What a client's URL says about its tools. A filter can hide tools, and never show one that is hidden. */
export class ToolFilter {
  static readonly NONE = new ToolFilter("");
  /** The parameters that make this filter. */
  readonly query: string;
  /** The one server that the client is served, as itself. */
  readonly server: string | undefined;
  readonly tools: ToolGlobs | undefined;
  readonly exclude: ToolGlobs | undefined;
  readonly readOnly: boolean;
  readonly search: boolean;
  /** The tools that `patchbay__call` refuses, so that the client sees their names and applies its own rules. */
  readonly direct: ToolGlobs | undefined;
  /** Globs over the names of global servers. */
  readonly #without: ToolGlobs | undefined;

  #withApps: ToolFilter | undefined;

  /** `withoutApps` is given for a client that shows apps. */
  constructor(
    query: string,
    private readonly withoutApps?: ToolFilter,
  ) {
    const params = new URLSearchParams(
      [...new URLSearchParams(query)].filter(([name]) => FILTER_PARAMETERS.includes(name)),
    );
    const choice = (name: string, yes: RegExp, no: RegExp, expected: string) => {
      const wrong = params.getAll(name).find((value) => !yes.test(value) && !no.test(value));
      if (wrong !== undefined)
        throw new Fault("invalid_request", `?${name}= must be ${expected}, not ${JSON.stringify(wrong)}`);
      return params.getAll(name).some((value) => yes.test(value));
    };
    if (params.getAll("tools").length > 1)
      throw new Fault("invalid_request", "give ?tools= once, with commas between its globs");
    const globs = (name: string) =>
      params.has(name) ? new ToolGlobs(params.getAll(name).flatMap(splitGlobs)) : undefined;
    this.query = params.toString();
    this.tools = globs("tools");
    this.exclude = globs("exclude");
    this.direct = globs("direct");
    this.#without = globs("without");
    this.readOnly = choice("readonly", /^(?:true|1|)$/i, /^(?:false|0)$/i, "true or false");
    this.search = choice("mode", /^search$/, /^list$/, "search or list");
    this.server = params.get("server") ?? undefined;
    if (this.server === undefined) return;
    if (new Set(params.getAll("server")).size > 1 || !SERVER.test(this.server))
      throw new Fault("invalid_request", "give ?server= once, with the name of one entry");
    if (this.search)
      throw new Fault("invalid_request", "?mode=search needs the gateway's own tools, which ?server= leaves out");
  }

  /** The client shows apps, and so keeps app-only tools from its model by itself. */
  get showsApps(): boolean {
    return this.withoutApps !== undefined;
  }

  /** The filter for what goes straight to the model, such as the results of a search. */
  get forModel(): ToolFilter {
    return this.withoutApps ?? this;
  }

  /** This filter, for a client with these capabilities. */
  forClient(capabilities: Json): ToolFilter {
    return showsApps(capabilities) ? (this.#withApps ??= new ToolFilter(this.query, this)) : this;
  }

  /** Whether the client does without this server. A workspace's server of the same name still reaches it. */
  leavesOut(group: Group, server: string): boolean {
    if (this.server !== undefined && server !== this.server) return true;
    return group === "global" && this.#without?.matches(server) === true;
  }
}
