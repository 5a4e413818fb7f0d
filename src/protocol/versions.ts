import { VERSION } from "../util/version.js";
import { Json } from "./json/json.js";

export type Era = "legacy" | "modern";

export const MODERN = "2026-07-28";
export const NEWEST_LEGACY = "2025-11-25";
export const LEGACY = [NEWEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];

/** The gateway's `serverInfo` for clients, and its `clientInfo` for servers. */
export const GATEWAY = Json.of({ name: "patchbay", version: VERSION });
