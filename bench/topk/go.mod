// A module of its own keeps aegis out of the product's; go.work joins the two.
module github.com/anomalyd/anomalyd/bench/topk

go 1.27.0

require github.com/go-kratos/aegis v0.2.0

require github.com/twmb/murmur3 v1.1.6 // indirect
