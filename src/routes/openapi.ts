import { type FaultCode, statusOf } from "../util/fault.js";
import { open, text } from "../util/schema.js";
import { VERSION } from "../util/version.js";
import type { Route } from "./route.js";

const json = (schema: object) => ({ "application/json": { schema } });

/** Every code with which a route can refuse. */
function errorsOf({ method, open: unguarded, errors = [] }: Route): FaultCode[] {
  const common: FaultCode[] = [
    "invalid_request",
    "parse_error",
    "forbidden",
    "too_large",
    "unsupported_media_type",
    "internal",
  ];
  return [
    ...common,
    ...(unguarded ? [] : ["unauthorized" as const]),
    ...(method === "GET" ? [] : ["unavailable" as const]),
    ...errors,
  ];
}

function operationOf(route: Route) {
  const { method, url, summary, input, output } = route;
  const inPath = (name: string) => url.includes(`:${name}`);
  const inBody = (name: string) => (method === "POST" || method === "PUT") && !inPath(name);
  const fields = Object.entries(input.properties);
  const required = input.required.filter(inBody);
  const body = { ...input, required, properties: Object.fromEntries(fields.filter(([name]) => inBody(name))) };

  const refusals = [...new Set(errorsOf(route))].map((code) => ({ code, status: statusOf(code) }));
  const responses: Record<number, object> = {
    200: { description: "Done", content: typeof output === "string" ? { [output]: { schema: text } } : json(output) },
  };
  for (const { status } of refusals) {
    const codes = refusals.filter((each) => each.status === status).map(({ code }) => code);
    responses[status] = {
      description: codes.join(", "),
      content: json(open({ error: text, code: { ...text, enum: codes } }, "error", "code")),
    };
  }
  return {
    summary,
    operationId:
      method.toLowerCase() + url.replace(/^\/api/, "").replace(/\W+(\w)/g, (_, letter: string) => letter.toUpperCase()),
    security: route.open ? [] : undefined,
    parameters: fields
      .filter(([name]) => !inBody(name))
      .map(([name, schema]) => ({
        name,
        in: inPath(name) ? "path" : "query",
        required: input.required.includes(name),
        schema,
      })),
    requestBody: inBody("any") ? { required: required.length > 0, content: json(body) } : undefined,
    responses,
  };
}

/** The OpenAPI document, from the schemas that validate the requests. */
export function describe(routes: Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes)
    (paths[route.url.replace(/:(\w+)/g, "{$1}")] ??= {})[route.method.toLowerCase()] = operationOf(route);
  return {
    openapi: "3.1.0",
    info: { title: "Patchbay", version: VERSION },
    security: [{ admin: [] }],
    components: { securitySchemes: { admin: { type: "http", scheme: "bearer" } } },
    paths,
  };
}
