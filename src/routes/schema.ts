import type { ServerResponse } from "node:http";
import type {
  FastifyInstance,
  FastifyPluginCallback,
  FastifyPluginOptions,
  FastifyTypeProvider,
  RawServerDefault,
} from "fastify";
import type { GuardOptions } from "../mounts/reconcile/guard.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { about, checker, closed, flag, listOf, name, number, text, type Valid } from "../util/schema.js";

declare module "fastify" {
  interface FastifyContextConfig {
    /** The route needs no token. */
    public?: boolean;
    /** The route relays a call: its body may be as large as at `/mcp`, and its `arguments` stay bytes. */
    relays?: boolean;
    /** A field whose value, if it is an object, stays bytes. */
    keepsBytes?: string;
  }
  interface FastifySchema {
    summary?: string;
    /** What the route can refuse with, besides bad input and missing access. */
    errors?: FaultCode[];
  }
}

interface SchemaTypes extends FastifyTypeProvider {
  validator: this["schema"] extends object ? Valid<this["schema"]> : unknown;
}

/** A plugin with the routes of one subject. A route's schema gives its validation, its types and its OpenAPI entry. */
export type Routes<Parts> = FastifyPluginCallback<Parts & FastifyPluginOptions, RawServerDefault, SchemaTypes>;

/** fastify's default compilers would compile every schema at every start. These wait for a route's first request. */
export function compileLazily(app: FastifyInstance): void {
  app.setSerializerCompiler(() => (value) => JSON.stringify(value));
  app.setValidatorCompiler<object>(({ schema }) => {
    const check = checker(schema);
    return (value) => {
      try {
        return { value: check(value) };
      } catch (error) {
        return { error: Fault.from(error, "invalid_request") };
      }
    };
  });
}

export const textResponse = (type: string) => ({ 200: { content: { [type]: { schema: text } } } });

export const sessionId = about(name, "The session; without it, the global servers alone");
export const server = about(name, "Its name or mount name");
export const GUARD_FIELDS = {
  wait: about({ type: "number", minimum: 0, maximum: 3600 } as const, "Seconds to wait for running agents"),
  force: about(flag, "Go ahead, and cancel the calls on servers that stop"),
};

export const guardOptions = ({ wait, force }: GuardOptions, { raw }: { raw: ServerResponse }): GuardOptions => ({
  wait,
  force,
  abandoned: () => raw.destroyed,
});

export const CUT_CALLS = about(
  listOf(closed({ sessionId: text, name: about(text, "The exposed name"), ms: number }, "sessionId", "name", "ms")),
  "The calls that did not finish",
);
