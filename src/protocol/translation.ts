import { type Edits, Json } from "./json/json.js";
import { META } from "./meta-keys.js";
import { GATEWAY } from "./versions.js";

/** `owner` with its `_meta` edited. A `_meta` that the edits empty is dropped. */
export function withMeta(owner: Json, edits: Edits): Json {
  const given = owner.get("_meta");
  const old = given?.isObject ? given : Json.EMPTY;
  const meta = old.with(edits);
  return meta === old ? owner : owner.with({ _meta: meta.text === "{}" ? undefined : meta });
}

const COMPLETE = Json.of("complete");
const ZERO = Json.of(0);
const PRIVATE = Json.of("private");
const STAMP = Json.object({ [META.server]: GATEWAY });
const CACHEABLE = /\/(?:list|read|discover)$|^skills\/get$/;

export const isInterim = (result: Json): boolean => result.get("resultType")?.string === "input_required";

/** A progress notification with `shift` added to its numbers, so that it follows those that came before. */
export function raiseProgress(params: Json, shift: number): Json {
  const raise = (value: Json) => (value.number === undefined ? value : Json.of(value.number + shift));
  return shift ? params.edit("progress", raise).edit("total", raise) : params;
}

/** A server request as a member of `inputRequests`. */
export const inputRequest = (method: string, params: Json): Json =>
  Json.object({
    method: Json.of(method),
    params: params === Json.EMPTY ? undefined : params.with({ elicitationId: undefined }),
  });

/** A result as a modern client must get it. */
export function stamp(result: Json, method: string, serverInfo = GATEWAY): Json {
  const meta = result.get("_meta");
  const edits: Edits = {
    resultType: result.get("resultType") ?? COMPLETE,
    _meta: meta?.isObject
      ? meta.with({ [META.server]: serverInfo })
      : serverInfo === GATEWAY
        ? STAMP
        : Json.object({ [META.server]: serverInfo }),
  };
  if (method !== "tools/call" && CACHEABLE.test(method) && !isInterim(result)) {
    edits.ttlMs = result.get("ttlMs") ?? ZERO;
    edits.cacheScope = result.get("cacheScope") ?? PRIVATE;
  }
  return result.with(edits);
}

/** The same for a method that the gateway does not know. A modern server's result keeps every byte. */
export const stampOpaque = (result: Json): Json =>
  result.get("resultType") ? result : result.with({ resultType: COMPLETE });

/** A modern server's result without the stamps of its era. */
export function unstamp(result: Json, method: string): Json {
  const hints = CACHEABLE.test(method) && { ttlMs: undefined, cacheScope: undefined };
  return withMeta(result.with({ resultType: undefined, ...hints }), { [META.server]: undefined });
}
