import { homedir } from "node:os";
import { basename, join, sep } from "node:path";
import { TOKEN_VARIABLES } from "../../state/tokens.js";
import { type Fix, withFix } from "../../util/fault.js";
import { spellingIn, variableIn } from "../../util/system.js";
import type { Reader } from "../file/reader.js";
import { Mask, secretsIn } from "../secrets/mask.js";
import type { Secret } from "../secrets/secrets.js";
import type { Environment } from "./environment.js";

/** Why an entry is skipped. `variables` are those that are not set. */
export class Skip extends Error {
  constructor(
    readonly code: "invalid" | "missing_variable" | "no_workspace" | "refused_root" | "self" | "untrusted",
    readonly reason: string,
    readonly details: { fix?: Fix; variables?: string[] } = {},
  ) {
    super(withFix(reason, details.fix));
  }
}

/** One place where variables are looked up. */
export interface Layer {
  name: string;
  get(variable: string): string | undefined;
  /** Of the layer whose values are the placeholders of these. */
  secrets?: ReadonlyMap<string, Secret>;
}

export const environmentLayer = (name: string, env: Environment): Layer => ({
  name,
  get: (variable) => variableIn(env, variable),
});

export function dotenvLayer(reader: Reader, folder: string): Layer {
  const name = join(folder, ".env");
  return { name, get: (variable) => reader.open(name).asVariables()?.get(variable) };
}

/** The layer of the secrets that come from commands, unless there are none. */
export const secretLayers = (secrets: ReadonlyMap<string, Secret>): Layer[] =>
  secrets.size
    ? [{ name: '"secrets" in settings.json', get: (variable) => secrets.get(variable)?.placeholder, secrets }]
    : [];

export const secretsOf = (layers: Layer[]): Layer["secrets"] => layers.find(({ secrets }) => secrets)?.secrets;

/** A value that a restart has lost must not be replaced by a later layer's, which may name another database. */
export const lostVariable = (variable: string): Skip =>
  new Skip(
    "missing_variable",
    `${variable} came from the session's env, which a restart forgets; send it again with POST /api/mount or patchbay mount`,
  );

export const sessionLayer = (env: Environment): Layer => ({
  name: "the session's env",
  get(variable) {
    const name = spellingIn(env, variable);
    if (name === undefined) return undefined;
    if (env[name] === undefined) throw lostVariable(variable);
    return env[name];
  },
});

export interface Supplied {
  variable: string;
  value: string;
  layer: Layer;
}

/** A reference to a variable: its kind, its name and its fallback. After a second `$`, it is text. */
export const REFERENCE =
  /(?<!\$)\$\{(env:|input:)?([A-Za-z_][\w.-]*|[/~](?=\}))(?::-((?:\$\{[^{}]*\}|[^{}]|(?<!\$)\{){0,4096}))?\}/g;
const ESCAPE = "$${";
const ESCAPE_OR_REFERENCE = new RegExp(String.raw`\$\$\{|${REFERENCE.source}`, "g");
const ANY_FORM = new RegExp(String.raw`${REFERENCE.source}|(?<!\$)\$\{[^}]*\}`, "g");
const WORKSPACE = /^(?:workspaceFolder|workspaceRoot|CLAUDE_PROJECT_DIR|PWD)$/;
/** The forms that stand for one character, and name no variable. */
const CHARACTERS = new Map([
  ["/", sep],
  ["~", "~"],
]);
const TOKENS: string[] = Object.values(TOKEN_VARIABLES);
const LONGEST_FORM_SHOWN = 80;
/** These two bound the cost of masking, which is secrets times length. */
const MOST_FORMS_SHOWN = 20;
const LONGEST_FORM_MASKED = 4096;

const variableOf = (kind: string | undefined, name: string) =>
  kind === "input:" ? name.toUpperCase().replace(/\W/g, "_") : name;

const startsAtHome = (text: string) => text === "~" || text.startsWith("~/");

/** Escapes a text so that it expands to itself. */
export function literal(text: string): string {
  const escaped = text.replaceAll("${", () => ESCAPE);
  return startsAtHome(text) ? `\${~}${escaped.slice(1)}` : escaped;
}

/** The variables that a text names. */
export const variablesIn = (text: string): string[] =>
  [...text.matchAll(REFERENCE)].flatMap(([, kind, name, fallback = ""]) =>
    CHARACTERS.has(name!) ? [] : [variableOf(kind, name!), ...variablesIn(fallback)],
  );

/** The variables of a text that the user must set: they have no fallback, and are not built in. */
export function neededBy(text: string): string[] {
  const bare = [...text.matchAll(REFERENCE)].filter(([, , , fallback]) => fallback === undefined);
  const names = new Set(bare.flatMap(([reference]) => variablesIn(reference)));
  return [...names].filter((name) => !isBuiltIn(name));
}

/** Each `${…}` of a text that is neither escaped nor a form that can be expanded, such as `${command:pick}`. */
export function unknownForms(text: string): string[] {
  // A `${` that is never closed is text. Cutting those off first keeps the search linear.
  const forms = [...text.slice(0, text.lastIndexOf("}") + 1).matchAll(ANY_FORM)];
  return [...new Set(forms.flatMap(([form, , name, fallback = ""]) => (name ? unknownForms(fallback) : [form])))];
}

/** Why an entry with these texts is skipped, if any of them has an unknown form. */
export function unknownFormsSkip(texts: string[]): Skip | undefined {
  const shown = [...new Set(texts.flatMap(unknownForms))].slice(0, MOST_FORMS_SHOWN).map((form) => {
    const start = form.slice(0, LONGEST_FORM_MASKED);
    const masked = new Mask(secretsIn(start.replace(/\}$/, "").split(" "))).config(start);
    return masked.length > LONGEST_FORM_SHOWN ? `${masked.slice(0, LONGEST_FORM_SHOWN)}…}` : masked;
  });
  if (!shown.length) return undefined;
  const verb = shown.length > 1 ? "are not forms" : "is not a form";
  const advice = "write ${NAME} for a variable, or $${ for a literal ${";
  return new Skip("invalid", `${shown.join(", ")} ${verb} that Patchbay expands; ${advice}`);
}

export const isBuiltIn = (name: string): boolean =>
  WORKSPACE.test(name) || /^(?:workspaceFolderBasename|CLAUDE_PLUGIN_ROOT|userHome|pathSeparator)$/.test(name);

/** Whether a variable of this name is looked up in the layers. */
export const canBeSupplied = (name: string): boolean =>
  variablesIn(`\${${name}}`)[0] === name && !isBuiltIn(name) && !TOKENS.includes(name.toUpperCase());

/** The secrets from commands among these values. */
export const secretsAmong = (supplied: Supplied[]): Secret[] => [
  ...new Set(supplied.flatMap(({ variable, layer }) => layer.secrets?.get(variable) ?? [])),
];

/** Expands the strings of one entry, once each, and records the variables that it used. */
export class Expander {
  readonly supplied: Supplied[] = [];
  usedWorkspace = false;

  constructor(
    private readonly layers: Layer[],
    private readonly folder: string,
    private readonly workspacePath: string | undefined,
  ) {}

  workspace(): string {
    this.usedWorkspace = true;
    if (this.workspacePath !== undefined) return this.workspacePath;
    throw new Skip(
      "no_workspace",
      "it uses the workspace, and there is none: add ?workspace=DIR to the URL, or start with --workspace",
    );
  }

  /** Throws a `Skip` for an unknown form, or for the first variable that has no value. */
  expand(text: string): string {
    const unknown = unknownFormsSkip([text]);
    if (unknown) throw unknown;
    const home = startsAtHome(text);
    const expanded = (home ? text.slice(1) : text).replace(
      ESCAPE_OR_REFERENCE,
      (match, kind: string | undefined, name: string, fallback?: string) =>
        match === ESCAPE ? "${" : (CHARACTERS.get(name) ?? this.#lookUp(variableOf(kind, name), fallback)),
    );
    return home ? homedir() + expanded : expanded;
  }

  /** Why an entry with these texts is skipped, if they need variables that are not set. It names all of them. */
  unsetSkip(texts: string[]): Skip | undefined {
    const unset = new Set(texts.flatMap((text) => this.#unsetIn(text)));
    return unset.size ? this.#notSet([...unset]) : undefined;
  }

  #unsetIn(text: string): string[] {
    return [...text.matchAll(REFERENCE)].flatMap(([reference, , , fallback]) => {
      try {
        this.expand(reference);
        return [];
      } catch (error) {
        const unset = (error instanceof Skip && error.details.variables) || [];
        return unset.length && fallback ? this.#unsetIn(fallback) : unset;
      }
    });
  }

  #lookUp(variable: string, fallback: string | undefined): string {
    const usesFallback = this.workspacePath === undefined && fallback !== undefined;
    if (WORKSPACE.test(variable)) return usesFallback && fallback !== "." ? this.expand(fallback) : this.workspace();
    if (variable === "workspaceFolderBasename")
      return usesFallback ? this.expand(fallback) : basename(this.workspace());
    if (variable === "CLAUDE_PLUGIN_ROOT") return this.folder;
    if (variable === "userHome") return homedir();
    if (variable === "pathSeparator") return sep;
    const isToken = TOKENS.includes(variable.toUpperCase());
    for (const layer of isToken ? [] : this.layers) {
      const value = layer.get(variable);
      if (value === undefined) continue;
      // As in a shell, an empty value takes the fallback too.
      if (value === "" && fallback !== undefined) break;
      this.supplied.push({ variable, value, layer });
      return value;
    }
    if (fallback !== undefined) return this.expand(fallback);
    if (isToken) throw new Skip("missing_variable", `${variable} is the gateway's own token, which no server is given`);
    throw this.#notSet([variable]);
  }

  #notSet(variables: string[]): Skip {
    const places = this.layers.map((layer) => layer.name).join(", or ");
    const names = variables.join(", ");
    const what =
      variables.length > 1
        ? `the variables ${names} are not set; set them`
        : `the variable ${names} is not set; set it`;
    return new Skip("missing_variable", `${what} in ${places}`, { variables });
  }
}
