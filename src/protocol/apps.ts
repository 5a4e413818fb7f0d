import { Json } from "./json/json.js";

/** The id of the MCP Apps extension. */
const APPS = "io.modelcontextprotocol/ui";
const HTML_APPS = Json.of({ mimeTypes: ["text/html;profile=mcp-app"] });

/** Every modern request is asked this, so capabilities are opened only if they hold the id, or an escape that could spell it. */
export function showsApps(capabilities: Json | undefined): boolean {
  if (!capabilities?.text.includes(APPS) && !capabilities?.text.includes("\\")) return false;
  return capabilities.get("extensions")?.get(APPS)?.isObject === true;
}

export const withApps = (capabilities: Json): Json =>
  capabilities.with({ extensions: (capabilities.get("extensions") ?? Json.EMPTY).with({ [APPS]: HTML_APPS }) });

export const isAppUri = (uri: string): boolean => uri.startsWith("ui://");

/** The URI of a tool's app, under its present key or its deprecated one. */
export function appUriOf(tool: Json): string | undefined {
  const meta = tool.get("_meta");
  return meta?.get("ui")?.get("resourceUri")?.string || meta?.get("ui/resourceUri")?.string || undefined;
}

/** Whether a tool's `visibility` lets this caller use it. Without one, both may. */
export function isVisibleTo(caller: "model" | "app", tool: Json): boolean {
  const visibility = tool.get("_meta")?.get("ui")?.get("visibility");
  return !visibility?.isArray || visibility.items.some(({ string }) => string === caller);
}

/** Whether a host calls the tool by itself, when its user opens the app from a menu. */
export const hasEntrypoints = (tool: Json): boolean => !!tool.get("_meta")?.get("ui")?.get("entrypoints")?.items.length;
