// Puts a person's requests under the policy that governs their agent's calls.
import { GuardError } from "bridle-guard";
import express from "express";
import { z } from "zod";

export function desk(guard, signedInUser, orders) {
  const searchOrders = guard.guarded(
    { name: "search_orders", action: "orders.search", readOnly: true, parameters: z.object({ region: z.string(), limit: z.int() }) },
    orders.search,
  );
  const issueRefund = guard.guarded(
    { name: "issue_refund", action: "refunds.issue", parameters: z.object({ order_id: z.string(), amount: z.int() }) },
    orders.refund,
  );

  const app = express();
  app.use(express.json());
  app.use((req, res, next) => {
    const id = signedInUser(req);
    guard.actingAs(id ? { type: "User", id } : undefined, next);
  });
  app.get("/orders", async (req, res) => res.json(await searchOrders(req.query)));
  app.post("/orders/:id/refund", async (req, res) => {
    res.json(await issueRefund({ ...req.body, order_id: req.params.id }, { key: req.get("Idempotency-Key") }));
  });
  app.use((error, req, res, next) => (error instanceof GuardError ? res.status(error.status).json(error.tell) : next(error)));
  return app;
}
