import { isRecord } from "../../config/file/fields.js";
import { Fault } from "../../util/fault.js";

/** An entry as it is written in a client's file. */
export type Written = Record<string, unknown>;

const recordOf = (value: unknown) => (isRecord(value) ? value : {});

const mapStrings = (entry: Written, change: (text: string) => string): Written =>
  JSON.parse(JSON.stringify(entry), (_, value) => (typeof value === "string" ? change(value) : value));

export function fromCodex(entry: Written): Written {
  const { http_headers, env_http_headers, bearer_token_env_var, env_vars, enabled_tools, disabled_tools, ...same } =
    entry;
  const reference = (name: unknown) => `\${${String(name)}}`;
  const headers = {
    ...recordOf(http_headers),
    ...Object.fromEntries(Object.entries(recordOf(env_http_headers)).map(([key, name]) => [key, reference(name)])),
    ...(bearer_token_env_var !== undefined && { Authorization: `Bearer ${reference(bearer_token_env_var)}` }),
  };
  return {
    ...same,
    headers: Object.keys(headers).length ? headers : undefined,
    inheritEnv: env_vars,
    includeTools: enabled_tools,
    excludeTools: disabled_tools,
  };
}

/** Gemini CLI also expands `$NAME`, and its `timeout` is in milliseconds however small. */
export function fromGemini({ timeout, ...same }: Written): Written {
  return { ...mapStrings(same, (text) => text.replace(/\$([A-Za-z_]\w*)/g, "${$1}")), timeout_ms: timeout };
}

export function fromOpencode(entry: Written): Written {
  const { type, command, environment, timeout, oauth, ...same } = mapStrings(entry, (text) => {
    if (text.includes("{file:"))
      throw new Fault("invalid_config", "it reads a value with {file:…}; add it with a variable instead");
    return text.replace(/\{env:(\w+)\}/g, "${$1}");
  });
  const [program, ...args]: unknown[] = [command].flat();
  const launch = type === "remote" ? { oauth } : { command: program, args, env: environment };
  return { ...launch, ...same, timeout_ms: timeout };
}
