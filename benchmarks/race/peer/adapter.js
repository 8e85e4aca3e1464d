// oidc-provider's storage on PostgreSQL: one indexed table, prepared statements, a pool of 16.
import pg from "pg";

export async function onPostgres(connectionString) {
  const pool = new pg.Pool({ connectionString, max: 16 });
  await pool.query(`CREATE TABLE peer_models (
    model text, id text, payload jsonb NOT NULL, expires_at timestamptz, PRIMARY KEY (model, id))`);
  const run = (name, text, ...values) => pool.query({ name, text, values });

  return (model) => ({
    async upsert(id, payload, expiresIn) {
      const expiresAt = expiresIn ? new Date(Date.now() + expiresIn * 1000) : null;
      await run("upsert", `INSERT INTO peer_models VALUES ($1, $2, $3, $4)
        ON CONFLICT (model, id) DO UPDATE SET payload = $3, expires_at = $4`, model, id, payload, expiresAt);
    },
    async find(id) {
      const found = await run("find", `SELECT payload FROM peer_models
        WHERE model = $1 AND id = $2 AND (expires_at IS NULL OR expires_at > now())`, model, id);
      return found.rows[0]?.payload;
    },
    async consume(id) {
      await run("consume", `UPDATE peer_models SET payload = payload || $3 WHERE model = $1 AND id = $2`,
        model, id, { consumed: Math.floor(Date.now() / 1000) });
    },
    async destroy(id) {
      await run("destroy", "DELETE FROM peer_models WHERE model = $1 AND id = $2", model, id);
    },
  });
}

// Its own memory adapter forgets all but 1,000 entries, which a round would outgrow.
export function inMemory() {
  const stored = new Map();
  return (model) => ({
    upsert: async (id, payload) => void stored.set(`${model}:${id}`, payload),
    find: async (id) => stored.get(`${model}:${id}`),
    consume: async (id) => void (stored.get(`${model}:${id}`).consumed = Math.floor(Date.now() / 1000)),
    destroy: async (id) => void stored.delete(`${model}:${id}`),
  });
}
