import { validateHeaderName, validateHeaderValue } from "node:http";
import { Skip } from "./variables.js";

export const SELF = new Skip("self", "it points at this gateway");

/** Normalises a remote server's URL. Throws if it cannot be used. */
export function checkedUrl(text: string, network: string | undefined, isGateway: (url: URL) => boolean): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('"url" must start with http:// or https://');
  if (isGateway(url)) throw SELF;
  if (url.username || url.password)
    throw new Error('"url" must not hold a user or password; send an Authorization header with "headers"');
  if (network === "public" && url.protocol !== "https:")
    throw new Error('"url" must start with https://, since "network" is "public"');
  return url.href;
}

/** Normalises a remote server's headers. Throws if one cannot be sent. */
export function checkedHeaders(given: Record<string, string | null>): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(given)) {
    validateHeaderName(name);
    validateHeaderValue(name, (headers[name.toLowerCase()] = String(value).trim()));
  }
  return headers;
}
