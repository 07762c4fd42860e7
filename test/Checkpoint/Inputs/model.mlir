mw.mesh @mesh = <["dp"=2, "ep"=2, "tp"=2]>

func.func @main(
    %batch: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}]>},
    %embed: tensor<5x2xf32> {mw.name = "embed.weight", mw.param,
        mw.sharding = #mw.sharding<@mesh, [{"tp"}, {}]>},
    %qkv: tensor<12xf32> {mw.name = "layers.0.qkv.weight", mw.param,
        mw.chunks = {dim = 0, sizes = [4, 4, 4]}, mw.sharding = #mw.sharding<@mesh, [{"tp"}]>},
    %down: tensor<2x4xf32> {mw.name = "layers.1.down.weight", mw.param,
        mw.sharding = #mw.sharding<@mesh, [{}, {"tp"}]>},
    %scale: tensor<2xf32> {mw.name = "layers.1.down.weight_scale", mw.param,
        mw.sharding = #mw.sharding<@mesh, [{}]>},
    %experts: tensor<8xf32> {mw.name = "layers.1.experts.weight", mw.param,
        mw.sharding = #mw.sharding<@mesh, [{"ep", "tp"}]>}) {
  return
}
