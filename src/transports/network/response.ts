import type { Dispatcher } from "undici";

export type Response = Dispatcher.ResponseData;

const LONGEST_PAUSE_MS = 300_000;

export const headerOf = ({ headers }: Response, name: string): string => String(headers[name] ?? "");

export const isEventStream = (response: Response): boolean =>
  response.statusCode === 200 && /^text\/event-stream/i.test(headerOf(response, "content-type"));

/** The pause that a response asks for in milliseconds, up to five minutes. */
export function retryAfter(response: Response): number | undefined {
  const value = headerOf(response, "retry-after");
  const asked = /^\d+(?:\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(asked) ? undefined : Math.min(Math.max(asked, 0), LONGEST_PAUSE_MS);
}
