import { createRequire } from "node:module";
import { Fault } from "./fault.js";
import { type Edits, Json } from "./json.js";
import { META } from "./keys.js";
import { errorOf } from "./message.js";

export type Era = "legacy" | "modern";

export const MODERN = "2026-07-28";
export const NEWEST_LEGACY = "2025-11-25";
export const LEGACY = [NEWEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];

export const { version: VERSION }: { version: string } = createRequire(import.meta.url)("../../package.json");
export const GATEWAY = Json.of({ name: "patchbay", version: VERSION });

/** Log levels; a level is handled as its index here. */
export const LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

export function readLevel(level: Json | undefined): number {
  const index = LEVELS.indexOf(level?.string ?? "");
  if (index < 0) throw new Fault("invalid_params", `the log level must be one of ${LEVELS.join(", ")}`);
  return index;
}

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
const CACHEABLE = /\/(?:list|read|discover)$/;

export const isInterim = (result: Json): boolean => result.get("resultType")?.string === "input_required";

/** A result as a modern client must get it. */
export function stamp(result: Json, method: string): Json {
  const meta = result.get("_meta");
  const edits: Edits = {
    resultType: result.get("resultType") ?? COMPLETE,
    _meta: meta?.isObject ? meta.with({ [META.server]: GATEWAY }) : STAMP,
  };
  if (method !== "tools/call" && CACHEABLE.test(method) && !isInterim(result)) {
    edits.ttlMs = result.get("ttlMs") ?? ZERO;
    edits.cacheScope = result.get("cacheScope") ?? PRIVATE;
  }
  return result.with(edits);
}

/** A modern server's result without the stamps of its era. */
export function unstamp(result: Json, method: string): Json {
  const hints = CACHEABLE.test(method) && { ttlMs: undefined, cacheScope: undefined };
  return withMeta(result.with({ resultType: undefined, ...hints }), { [META.server]: undefined });
}

/** The same error under another JSON-RPC code. */
export function recode(fault: Fault, code: number, message = fault.message): Fault {
  return Fault.fromWire(errorOf(fault).with({ code: Json.of(code), message: Json.of(message) }));
}
