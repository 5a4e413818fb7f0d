/** Every method of the protocol's core, in any revision and in either direction. */
const CORE = [
  "initialize",
  "ping",
  "server/discover",
  "tools/list",
  "tools/call",
  "prompts/list",
  "prompts/get",
  "resources/list",
  "resources/templates/list",
  "resources/read",
  "resources/subscribe",
  "resources/unsubscribe",
  "subscriptions/listen",
  "completion/complete",
  "logging/setLevel",
  "sampling/createMessage",
  "elicitation/create",
  "roots/list",
  "notifications/initialized",
  "notifications/cancelled",
  "notifications/progress",
  "notifications/message",
  "notifications/roots/list_changed",
  "notifications/tools/list_changed",
  "notifications/prompts/list_changed",
  "notifications/resources/list_changed",
  "notifications/resources/updated",
  "notifications/subscriptions/acknowledged",
  "notifications/elicitation/complete",
];

/** A server's task ids never reach a client, and on a shared server they may be another client's. */
const OF_TASKS = /^\W*(?:notifications\W+)?tasks(?:\W|$)/i;
const TASK_METHODS = ["get", "result", "list", "cancel", "update"].map((name) => `tasks/${name}`);
/** Outside ASCII, a server may fold or normalise a name into any other. */
const PLAIN = /^[!-~]{1,200}$/;

/** What is left of a method's name to a server that ignores case and punctuation. */
export const skeletonOf = (method: string): string => method.toLowerCase().replace(/[^a-z\d]/g, "");

/** Returns a test for the methods that no server could take for one of the core's, or for one of `others`. */
export function foreignTo(others: string[]): (method: string) => boolean {
  const known = new Set([...CORE, ...TASK_METHODS, ...others].map(skeletonOf));
  return (method) => PLAIN.test(method) && !OF_TASKS.test(method) && !known.has(skeletonOf(method));
}
