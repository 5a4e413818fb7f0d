import { INPUT_METHODS, missingCapability, relayed, union } from "../../protocol/capabilities.js";
import { errorData, recode, RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { LEVELS } from "../../protocol/log-levels.js";
import { META } from "../../protocol/meta-keys.js";
import { withMeta } from "../../protocol/translation.js";
import { type Era, GATEWAY, MODERN } from "../../protocol/versions.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import type { Client, ClientNotification, ClientRequest, UpstreamRequest } from "./request.js";

const MODERN_VERSION = Json.of(MODERN);

function declared({ capabilities, filter }: ClientRequest, added: Json | undefined): Json {
  const own = relayed(capabilities, filter?.server !== undefined);
  return added ? union(own, added) : own;
}

/** A request's params for a modern server. `capabilities` are declared for a request of the gateway's own. */
export const modernParams = (
  params: Json,
  progressToken: Json | undefined,
  capabilities: Json,
  { caller, addedCapabilities }: UpstreamRequest,
): Json =>
  withMeta(params, {
    progressToken,
    [META.version]: MODERN_VERSION,
    [META.capabilities]: caller
      ? declared(caller, addedCapabilities)
      : union(capabilities, addedCapabilities ?? Json.EMPTY),
    [META.client]: caller ? caller.info : GATEWAY,
    [META.level]: caller?.level === undefined ? undefined : Json.of(LEVELS[caller.level]),
  });

const MODERN_KEYS = new Set<string>([META.version, META.capabilities, META.client, META.level]);

/** A request's params for a legacy server. */
export function legacyParams(params: Json, progressToken: Json | undefined): Json {
  const meta = params.get("_meta");
  if (!meta) return params;
  const rest = meta.map((value, key) =>
    key === "progressToken" ? progressToken : MODERN_KEYS.has(key) ? undefined : value,
  );
  return params.with({ _meta: rest !== meta && rest.text === "{}" ? undefined : rest, inputResponses: undefined });
}

/** A member of a modern server's `inputRequests` as a server request. Throws if this client cannot be sent it. */
export function serverRequestOf(input: Json, client: Client): { method: string; params: Json } {
  const method = input.get("method")?.string ?? "";
  const params = input.get("params") ?? Json.EMPTY;
  if (!INPUT_METHODS.has(method))
    throw new Fault("upstream_failed", `the server asked for unknown input: ${input.excerpt}`);
  const missing = missingCapability(client.capabilities, method, params);
  if (missing) throw new Fault("upstream_failed", missing.message);
  const byUrl = params.get("mode")?.string === "url";
  return { method, params: byUrl ? params.with({ elicitationId: Json.of(randomId(8)) }) : params };
}

/** The params of a client's notification, with the `_meta` of its server's era. */
export function notificationParams({ params, caller }: ClientNotification, era: Era): Json {
  if (era !== "modern") return legacyParams(params, params.get("_meta")?.get("progressToken"));
  return withMeta(params, { [META.version]: MODERN_VERSION, [META.capabilities]: relayed(caller.capabilities, true) });
}

/** Rewrites those errors of a modern server that describe the gateway's own hop, or mean nothing to a legacy client. */
export function modernErrorFor(caller: ClientRequest, fault: Fault): Fault {
  const code = rpcCodeOf(fault);
  if (code === RpcCode.HeaderMismatch || code === RpcCode.UnsupportedProtocolVersion)
    return new Fault("upstream_failed", `the server refused the gateway's request: ${fault.message}`);
  if (code !== RpcCode.MissingClientCapability || caller.modern) return fault;
  const needed = errorData(fault, "requiredCapabilities")?.excerpt ?? "";
  const message = `the server needs a capability that this client did not declare ${needed}: ${fault.message}`;
  return recode(fault, RpcCode.InternalError, message);
}
